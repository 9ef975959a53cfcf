// The process inside the jail that runs the file tools.
#pragma once

#include "jail/plan/plan.h"

// Whether `file` is in memory, and `more` bytes would all but reach the jail's memory limit.
typedef bool FillsMemory(const Plan *plan, int file, uint64_t more);

// Serves the FileCalls that the supervisor sends on `orders`, one at a time, until that is closed.
// The process is confined as a command is, and does nothing else. Returns its exit status.
// `disk_line` leads to the meter of the disk limit, or is -1.
int files_serve(const Plan *plan, FillsMemory *fills_memory, int orders, int disk_line);
