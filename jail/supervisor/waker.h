// A jail that a call has woken inherits the rlimits and niceness of whichever caller came first.
// This module keeps those from affecting the commands of other callers.
//
// Each command gets its own caller's soft limits and niceness. But a hard limit cannot be raised
// again, nor the niceness lowered. So for a less restricted caller the jail restarts if that loses
// nothing, and otherwise warns. None of this applies to a jail that was not woken.
#pragma once

#include "jail/supervisor/clients.h"

// Before the launch: raises the soft limits that would hamper the supervisor, init and file tools.
void waker_lift_own_limits(void);
// Whether the jail should stop, for this client to wake it under its own limits.
bool waker_should_restart(Client *client);
// Adds the client's settings to `spawn`. Returns a warning if they cannot all hold, or NULL.
const char *waker_adapt_command(Client *client, Arena *arena, Stockade__Spawn *spawn);
