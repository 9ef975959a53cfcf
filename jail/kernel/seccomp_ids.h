// The filter's rules for calls that name a user or group. They depend on the jail's own ids, so
// they are put together at launch, and go in front of the compiled rules.
#pragma once

#include "jail/plan/plan.h"

#include <linux/filter.h>

enum { MOST_ID_STEPS = 160 };

// Writes the steps, and returns their number, which is 0 for a jail that needs none. Any other call
// falls through them.
size_t seccomp_id_rules(const Plan *plan, bool listens, struct sock_filter steps[MOST_ID_STEPS]);
