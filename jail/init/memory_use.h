// How much memory the jail really uses, measured from inside. Address space and the page cache do
// not count; anonymous memory, swap, page tables and every kind of shared memory do.
#pragma once

#include "jail/init/processes.h"
#include "jail/plan/plan.h"

typedef struct {
    Processes processes;
    uint64_t *bytes; // for each process
    uint64_t stored; // what outlives processes: tmpfs files and System V segments
    uint64_t total;
    Error doubt; // if set, as by error_doubt(), the total may be too low
} MemoryUse;

uint64_t memory_stored(const Plan *plan);

// Without `exact` it is quick, and counts a page once for each process that shares it.
MemoryUse memory_measure(Arena *arena, const Plan *plan, bool exact);
