// One jail for one command.
#pragma once

#include "jail/plan/plan.h"
#include "jail/wire/result.h"

// Runs the command, and returns once nothing of the jail is left. The caller is its supervisor.
int run_once(const Plan *plan, const Command *command, Result *result, Error *err) MUST_CHECK;
