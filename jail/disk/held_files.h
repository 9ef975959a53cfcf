// The jail's files that its processes hold open or mapped. A walk misses those that have no name,
// and cannot tell who writes the others.
#pragma once

#include "jail/base/inode_map.h"
#include "jail/disk/job.h"
#include "jail/plan/plan.h"

// One search of all processes. Its maps know a file by its inode alone, with the device 0, because
// an overlay shows its layer's files with another device.
typedef struct {
    const Plan *plan;
    const InodeMap *earlier; // the sizes of large files at the last measurement
    const InodeMap *walked;  // what this measurement's walk has counted, on `device`
    uint64_t device;
    uint64_t memory_device; // of memfds and shared mappings, which look like deleted files

    InodeMap open;           // files that are deleted, or open for writing
    uint64_t nameless_bytes; // of the deleted ones
    Arena arena;
    struct MappedFile *mapped;
    size_t mapped_count;
} HeldFiles;

// Searches one thread's descriptors and mappings, and adds to the job's clues. -1 with errno.
int held_files_search(HeldFiles *files, DiskJob *job, pid_t task) MUST_CHECK;
// Call it after the last search. It adds the deleted files that are only mapped.
void held_files_finish(HeldFiles *files);
void held_files_free(HeldFiles *files);
