// Per-process resource limits.
#pragma once

#include "jail/plan/plan.h"

int rlimits_apply(const Plan *plan, Error *err) MUST_CHECK;

// Lifts the soft limit on descriptors as far as it goes. The launcher holds a descriptor for every
// mount; the command gets the caller's limit back from the plan.
void rlimits_lift_own(void);
