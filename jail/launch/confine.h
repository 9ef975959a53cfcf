// The one place where privilege is dropped. Whatever runs in a jail descends from a process that
// has called this.
#pragma once

#include "jail/kernel/seccomp.h"

// Call it after entering the new root. Closes every descriptor but stdio and those in `keep`.
// Sets `*listener` as seccomp_apply() does.
int confine(const Plan *plan, Fallbacks fallbacks, const int *keep, size_t keep_count,
            int *listener, Error *err) MUST_CHECK;
// Like confine(), without affinity, Landlock and seccomp. The network gateway uses it, and then
// installs a seccomp filter of its own.
int confine_process(const int *keep, size_t keep_count, Error *err) MUST_CHECK;
