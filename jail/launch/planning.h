// From a config to the plan that a launch follows.
#pragma once

#include "jail/plan/plan.h"

// Surveys the host and plans a jail for a validated config.
int launch_plan(Arena *arena, const Config *config, Plan *plan, Error *err) MUST_CHECK;
