// Choosing the job that has taken a jail past its disk limit. The kernel does not record who wrote
// a file, so this is an estimate from the jobs' clues.
#pragma once

#include "jail/disk/job.h"

// Of the jail's files, since the last measurement.
typedef struct {
    uint64_t bytes;    // less what is known to be the work of jobs that are over
    uint64_t unblamed; // all growth of the full jail for which no job was killed, with this one
    bool any_departed; // a command has gone since, whose work it may be
} Growth;

// Returns NULL if no job is to be killed this time.
DiskJob *blame_for_growth(DiskJob *newest, Growth growth);
