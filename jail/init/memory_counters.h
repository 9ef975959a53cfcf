// The figures that the kernel keeps for one process. A function that fails for a reason other than
// the end of the process sets `first_error`, as error_keep_first() does.
#pragma once

#include "jail/base/error.h"

#include <stdint.h>
#include <sys/types.h>

// `from` less `amount`, or 0.
static inline uint64_t less(uint64_t from, uint64_t amount) {
    return from > amount ? from - amount : 0;
}

// Sizes are in bytes, and count a page in full however many processes share it.
typedef struct {
    uint64_t start_time; // tells two processes with the same pid apart
    pid_t parent;
    pid_t task;         // the thread whose folder in /proc shows the memory, or 0 for a zombie
    uint64_t anonymous; // resident or in swap
    uint64_t shmem;     // resident pages of shared mappings, memfds, tmpfs files and segments
    uint64_t page_tables;
    // These two include the children that it has reaped.
    uint64_t faults;
    uint64_t written; // to anything but a disk; 0 if it cannot be traced
} Counters;

// The processor time of all its threads in nanoseconds, or 0 if it is gone. One cheap system call.
uint64_t counters_cpu_ns(pid_t pid);

// The cost does not depend on its descriptors or mappings. Returns false on failure.
bool counters_read(pid_t pid, Counters *counters, Error *first_error);

// An amount of memory that may be shared between processes.
typedef struct {
    uint64_t own;   // at least so much is mapped by this process alone
    uint64_t share; // each page divided by the number of processes that map it
} Weight;

// Reads a task's anonymous PSS from smaps_rollup, which is slow because the kernel walks its page
// tables. Returns false on failure, as for a process that cannot be traced.
bool counters_weigh_anonymous(pid_t task, Weight *weight);
