// The watchdog's knowledge of how much of the disk a jail takes.
//
// A measurement walks the jail's folder and searches its processes, which is exact and slow.
// Between two of them, cheap hints bound the growth: the file system's free space, and what the
// processes have written. Hints only decide when to measure. No job is ever killed on a hint.
#pragma once

#include "jail/disk/job.h"
#include "jail/plan/plan.h"
#include "jail/store/tally.h"

typedef struct {
    const Plan *plan;
    const char *path;
    int folder;
    uint64_t device, memory_device;

    // From the last measurement.
    bool is_known;
    uint64_t bytes;
    int error;
    uint64_t took_us; // of processor time
    uint64_t ended_ms;
    int64_t net_fall; // of the free space, from the start of the one before to its end
    InodeMap sizes;   // as HeldFiles.earlier

    // Since the last measurement began.
    uint64_t free_then, free_now;
    uint64_t taken;   // the sum of the falls in free space, whoever caused them
    uint64_t written; // by the jail, to any disk
    bool is_active;   // a process of the jail has run

    bool is_measuring;
    uint64_t unconfirmed; // what the hints had added when it began
    Tally tally;
    uint64_t began_us, free_at_start;
} Gauge;

int gauge_open(Gauge *gauge, const Plan *plan, const char *path, Error *err) MUST_CHECK;

// These update the hints. The first costs one system call, the second a few for each process.
void gauge_read_free_space(Gauge *gauge);
void gauge_read_processes(Gauge *gauge, DiskJob *newest);
// The most that the jail takes by now, as far as the hints can tell.
uint64_t gauge_estimate(const Gauge *gauge);

void gauge_begin(Gauge *gauge, DiskJob *newest);
// Goes on for about a millisecond, but the last step searches all processes. Returns whether the
// measurement is complete.
bool gauge_step(Gauge *gauge, DiskJob *newest);
