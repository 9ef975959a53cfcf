// What init remembers of each process of the jail from one measurement to the next. A process that
// has used no processor time has allocated nothing and opened nothing, so keeping the table up to
// date costs one system call for an idle process, whatever that holds.
#pragma once

#include "jail/base/unforked.h"
#include "jail/init/memory_counters.h"

// Two lower bounds for one kind of a process's memory: its private pages and its PSS. They are set
// when the process is weighed, and follow its counters in between. The larger of the two can be
// summed over processes without counting a page twice.
typedef struct {
    uint64_t own;
    uint64_t share;      // from the last complete sweep
    uint64_t next_share; // from the sweep that is under way
} Estimate;

// Signs of having written stored memory, from the strongest to the weakest.
typedef enum {
    CLUE_GROWTH,  // bytes by which its open tmpfs files and its shared mappings have grown
    CLUE_WRITTEN, // bytes written to anything but a disk
    CLUE_FAULTS,  // page faults, which short-lived children and writes through a mapping leave
    CLUE_CPU,     // nanoseconds
    CLUE_COUNT,
} Clue;

typedef struct {
    pid_t pid;
    pid_t root; // its ancestor that is a child of init, perhaps itself; 0 if that is not known
    Counters counters;
    uint64_t cpu_ns;
    uint64_t unsearched_ns; // the processor time that it has used since its last search began
    Estimate anonymous, mapped;
    uint64_t shmem_gained;      // since the sweep began
    uint64_t tmpfs_bytes;       // as in Search
    uint64_t memfd_bytes;       // of the memfds that are listed under it
    uint64_t clues[CLUE_COUNT]; // since they were last collected
    struct Job *job;            // for memory_blame.c
    bool is_read;               // `counters` has been filled
    bool is_gone;
    bool is_opaque; // it cannot be weighed, so its counters count in full
    bool holds_memfds, maps_memfds;
    bool in_sweep;
} Tracked;

typedef struct {
    Unforked table; // of Tracked, by pid, without init
    size_t next_idle;
} ProcessTable;

// The first process whose pid is at least `pid`, or NULL.
Tracked *table_from(const ProcessTable *processes, pid_t pid);
Tracked *table_find(const ProcessTable *processes, pid_t pid);

// NOLINTBEGIN(bugprone-macro-parentheses): `process` is a name to declare
#define FOR_EACH_TRACKED(process, processes)                                                       \
    for (Tracked *process = (processes)->table.items;                                              \
         process && process < (Tracked *)(processes)->table.items + (processes)->table.count;      \
         process++)
// NOLINTEND(bugprone-macro-parentheses)

// Adds the new processes, drops those that have ended, and reads the counters of those that have
// run. It sets `first_error` as error_keep_first() does.
void table_update(ProcessTable *processes, Error *first_error);

// Reads one process's counters now. Returns false on failure.
bool tracked_refresh(Tracked *process, Error *first_error);

// At most so many bytes are this process's, apart from its memfds.
uint64_t tracked_ceiling(const Tracked *process);
// At least so many bytes are this process's, apart from its memfds.
uint64_t tracked_floor(const Tracked *process);
// The part of tracked_floor() that is in shared mappings.
uint64_t tracked_mapped_floor(const Tracked *process);
