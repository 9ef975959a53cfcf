// One jail for one command.
#pragma once

#include "jail/plan/plan.h"
#include "jail/wire/result.h"

// Surveys the host and plans a jail for a validated config.
int run_plan(Arena *arena, const Config *config, Plan *plan, Error *err) MUST_CHECK;

// Runs the command, and returns once nothing of the jail is left. The caller is its supervisor.
int run_once(const Plan *plan, const Command *command, Result *result, Error *err) MUST_CHECK;
