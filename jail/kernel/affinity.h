// Processor affinity, which holds the cpus limit where there is no cgroup.
#pragma once

#include "jail/base/error.h"

// Keeps the caller to `cpus` processors, rounded up, of those it may use now.
int affinity_restrict(double cpus, Error *err) MUST_CHECK;
