// Processor affinity, which enforces the cpus limit where there is no cgroup.
#pragma once

#include "jail/base/error.h"

// Restricts the caller to `cpus` processors, rounded up, out of those that it may use now.
int affinity_restrict(double cpus, Error *err) MUST_CHECK;
