// How the kernel treats the command: its niceness, its personality and the time-stamp counter.
#pragma once

#include "jail/plan/plan.h"

// Allocates nothing, so it is safe after vfork().
int tuning_apply(const ConfigProcess *process, Error *err) MUST_CHECK;
