// The one place where privilege is dropped. Whatever runs in a jail descends from a process that
// has called this.
#pragma once

#include "jail/plan/plan.h"

// Call it in the new root. Closes every descriptor but stdio and those in `keep`.
// `pinned` says that affinity holds the cpus limit.
int confine(const Plan *plan, bool pinned, const int *keep, size_t keep_count, Error *err)
    MUST_CHECK;
// All of that but affinity, Landlock and seccomp, for the network gateway, which has a filter of
// its own.
int confine_process(const int *keep, size_t keep_count, Error *err) MUST_CHECK;
