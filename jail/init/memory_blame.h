// Which job is to blame for the jail's memory. A process's memory is its job's. The kernel does not
// record who wrote a tmpfs file or a segment, so whenever those grow, the growth is charged to the
// jobs whose processes show signs of writing at that time.
#pragma once

#include "jail/init/jobs.h"
#include "jail/init/memory_use.h"

// Brings the jobs' accounts up to date after the meter. `stored_before` is the meter's `stored` at
// the last call. `ending` is a job whose command or last process has just ended, or NULL.
void blame_update(Jobs *jobs, MemoryMeter *meter, uint64_t stored_before, Job *ending);

// Call it after removing the files written since `job` began. `remaining` is the stored memory that
// is left.
void blame_files_removed(Jobs *jobs, const Job *job, uint64_t remaining);

// The job to kill now that the jail is above its limit, or NULL if none should be. A job that
// has been killed is not chosen again, unless it is `ending`, which may be NULL.
Job *blame_choose(const Jobs *jobs, const MemoryMeter *meter, const Job *ending);
