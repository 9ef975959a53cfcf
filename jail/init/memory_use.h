// How much memory the jail really uses, measured from inside. Address space and the page cache do
// not count; anonymous memory, swap, page tables and every kind of shared memory do.
//
// An exact answer means reading every descriptor and page table in the jail, which can take
// seconds. So the meter keeps two bounds, and each update improves them for a few milliseconds:
//
// 1. It reads the counters of the processes that have run. Their sum is the ceiling, since it
//    counts a shared page once for each process. What a process gains also raises the floor.
// 2. It inspects the processes that have run most since their last inspection, because filling
//    memory takes processor time. An inspection searches for memfds. While the ceiling is above
//    the limit it also weighs the process, which tells its own pages from those that it shares.
// 3. It carries on a sweep, which inspects every process in turn. Pages that several processes
//    share reach the floor when a sweep is complete.
//
// In a jail of ordinary size one update does all of that, and the floor is exact when it matters.
#pragma once

#include "jail/init/memory_search.h"
#include "jail/init/memory_table.h"

typedef struct {
    Search search; // its pid is 0 between inspections
    bool weighs;
    uint64_t start_time, unsearched_ns, shmem; // the process's when it began
} Inspection;

typedef struct {
    Inspection inspection;
    bool is_running, weighs;
    pid_t next_pid;
    uint64_t found_bytes, unexplained; // the memfds' and the meter's, when it began
} Sweep;

// Set `plan` and `trees`, and zero the rest.
typedef struct {
    const Plan *plan;
    const int *trees; // from stored_open()
    ProcessTable processes;
    Memfds memfds;
    Inspection urgent;
    Sweep sweep;
    uint64_t weighed_found_bytes; // `found_bytes` of the last complete sweep that weighed

    uint64_t urgent_rests_until, sweep_rests_until; // in nanoseconds on the monotonic clock
    uint64_t counters_cost_ns;
    uint64_t unsearched; // the most that processes could have allocated since their last inspection
    // The machine's shared memory that is not known to be the jail's, and how much it has grown
    // since the last complete sweep. The growth may be anyone's, so it is never charged; it only
    // speeds up the search.
    uint64_t other_shmem, unexplained;

    // The results of the last update.
    uint64_t stored;
    uint64_t floor, ceiling; // neither includes memfds that are yet to be found
    Error first_error;       // if set, as by error_keep_first(), the results may be too low
} MemoryMeter;

void meter_update(MemoryMeter *meter);

// Whether the floor is above the limit, and still is on a second reading. Memory that moves
// between processes during one reading can count double.
bool meter_confirms_excess(MemoryMeter *meter);

// Weighs every process now, or as many as it can in a twentieth of a second.
void meter_weigh_all(MemoryMeter *meter);

// How long the next update can wait: less than the jail needs to fill the room that is left.
uint64_t meter_pause_ms(const MemoryMeter *meter);
