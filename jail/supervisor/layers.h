// The layers of a named jail's staged mounts.
#pragma once

#include "jail/plan/plan.h"

// Whether diff and apply can work on the mount, which they cannot on an image.
bool layer_is_reviewed(const Plan *plan, const PlanMount *mount);

// For the supervisor, before the launch.
int layers_boot(const Plan *plan, Error *err) MUST_CHECK;
