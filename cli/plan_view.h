// A plan, for people and for programs.
#pragma once

#include "cli/json.h"

#include "jail/plan/plan.h"

json_t *plan_json(const Plan *plan);
void plan_describe(Buffer *out, const Plan *plan);
