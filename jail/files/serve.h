// The file tools' side in the jail.
#pragma once

#include "jail/plan/plan.h"

// Serves the FileCalls that the supervisor sends on `orders`, one at a time, until that is closed.
// The process is confined as a command is, and does nothing else. Returns its exit status.
int files_serve(const Plan *plan, int orders);
