// Starting and ending a jail, as seen from its supervisor.
#pragma once

#include "jail/plan/plan.h"

typedef struct {
    pid_t init;
    int pidfd;
    int control; // Requests to init and Events from it; see control.proto
} Jail;

// Starts the jail's init, and returns while that builds the jail. If it fails at that, its first
// Event says so. The jail dies with the calling thread, or when `control` is closed.
int jail_launch(const Plan *plan, Jail *jail, Error *err) MUST_CHECK;

// Kills whatever is left of the jail, and waits until it is gone.
void jail_close(Jail *jail);
