// In a named jail each job has a keeper: a child of init that starts the command and adopts its
// orphans. So a job's tree is its keeper's descendants, whatever sessions they make.
#pragma once

#include "jail/plan/plan.h"
#include "jail/run/control.h"

// Forks a keeper, which sends the job's Events to `report` and exits once its tree is empty.
// Returns its pid, or -1 with errno.
pid_t keeper_start(const Plan *plan, const Stockade__Request *request, Fds *fds, int report);
