// The file tools' side in the jail.
#pragma once

#include "jail/plan/plan.h"

// Answers one request on `channel`, in a process that is confined as a command is and does
// nothing else. Returns its exit status.
int files_serve(const Plan *plan, int channel);
