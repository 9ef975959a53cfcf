// Expands the permission rules over the real files.
#pragma once

#include "jail/plan/plan.h"

// Completes a plan with its guards and their warnings. It reads the host's folders and changes
// nothing. Without rules it does nothing at all.
int plan_guards(Arena *arena, Plan *plan, Error *err) MUST_CHECK;
