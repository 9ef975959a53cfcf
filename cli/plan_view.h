// Formats a plan as text or JSON, for `check`.
#pragma once

#include "cli/json.h"

#include "jail/plan/plan.h"

json_t *plan_json(const Plan *plan);
void plan_describe(Buffer *out, const Plan *plan);
