// A network namespace is the slowest part of a launch. So the supervisor has it made on another
// processor while init builds the mounts, and init joins it afterwards.
#pragma once

#include "jail/plan/plan.h"

// For the supervisor: sends init one packet, with the namespace if it could be made.
int network_namespace_offer(const Plan *plan, int init_pidfd, int control, Error *err) MUST_CHECK;

// For init: joins that namespace, or failing that makes its own, where an error can be reported.
int network_namespace_join(const Plan *plan, int control, Error *err) MUST_CHECK;
