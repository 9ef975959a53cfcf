// The freezer of cgroup v2. It halts every process of a cgroup, and none can notice or undo that.
#pragma once

#include "jail/kernel/cgroup.h"

// A descriptor for freezer_set(), or -1 if there is no cgroup or it cannot be frozen.
int freezer_open(const Cgroup *cgroup);
// Starts to freeze, or thaws. -1 with errno.
int freezer_set(int freezer, bool frozen) MUST_CHECK;
// Whether every process has halted.
bool freezer_is_frozen(const Cgroup *cgroup);
