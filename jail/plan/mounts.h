// The part of plan_make() that lays out the file system.
#pragma once

#include "jail/plan/plan.h"

// Needs plan->ids.
int plan_mounts(Arena *arena, const Host *host, Plan *plan, Error *err) MUST_CHECK;

// Adds what every jail has: the system folders, /etc's generated files, /dev, /proc and scratch.
void plan_system_mounts(Arena *arena, const Host *host, Plan *plan);
