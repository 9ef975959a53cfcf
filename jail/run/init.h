// PID 1 of a jail. It is confined like the commands that it starts.
#pragma once

#include "jail/plan/plan.h"

// Runs the one command that `control` asks for, and returns once every process is gone.
int init_serve(const Plan *plan, int control, Error *err) MUST_CHECK;
