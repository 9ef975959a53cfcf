// A search of one process's descriptors, and then of its mappings, for shared memory. A process can
// have tens of thousands of each, so the search goes in short steps, with other work in between.
#pragma once

#include "jail/init/memory_counters.h"
#include "jail/init/memory_memfds.h"
#include "jail/plan/plan.h"

#include <dirent.h>
#include <stdio.h>

typedef struct {
    // Set by the caller, who zeroes the rest.
    const Plan *plan;
    Memfds *memfds; // gets the files that are found
    pid_t pid, task;
    bool with_mappings;

    // What it has found so far.
    bool holds_memfds;
    uint64_t tmpfs_bytes; // the size of the tmpfs files that are open for writing
    Weight mapped;        // shared mappings that count neither as stored memory nor in `memfds`
    bool maps_memfds;     // `mapped` includes a memfd

    // The search's position.
    uint64_t number; // 0 before the first step
    DIR *descriptors;
    FILE *mappings;
    bool mapping_counts, failed;
} Search;

// Returns whether there is more to do. It sets `first_error` as error_keep_first() does.
bool search_step(Search *search, Error *first_error);
// Gives up a search that has not ended.
void search_close(Search *search);
