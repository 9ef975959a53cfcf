// Stored memory is what outlives the jail's processes: files in its tmpfs mounts, and System V
// segments. This measures it, at a cost that does not depend on the number of files, and removes
// it.
#pragma once

#include "jail/plan/plan.h"

#include <time.h>

// A jail can move a mount by renaming a folder above it, so the watchdog holds the tmpfs mounts
// open from before the first command. Sets `trees` to an array, never freed, with a descriptor or
// -1 for each of the plan's mounts.
int stored_open(const Plan *plan, const int **trees, Error *err) MUST_CHECK;

// With NULL for `trees`, it finds the mounts by their paths. If it sets `first_error`, as
// error_keep_first() does, the result may be too low.
uint64_t stored_bytes(const Plan *plan, const int *trees, Error *first_error);

// Whether a path in the jail lies below one of its tmpfs mounts.
bool stored_has_path(const Plan *plan, const char *path);

// Whether `file` is in one of the tmpfs mounts, and `more` bytes in it would leave too little of
// the memory limit for the process that writes it.
bool stored_fills_limit(const Plan *plan, int file, uint64_t more);

// Removes what has changed from `since` on, or with NULL everything. Attached segments stay.
void stored_remove(const Plan *plan, const int *trees, const struct timespec *since);
