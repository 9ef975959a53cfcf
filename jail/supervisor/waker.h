// A jail that a call has woken inherits that caller's rlimits and niceness, by mere chance. This
// keeps them from the commands of other callers.
//
// Each command gets its own caller's soft limits and niceness. But nothing can raise a hard limit
// or lower the niceness again, so for a less restricted caller the jail starts afresh if that
// loses nothing, and otherwise warns. For a jail that was not woken, none of this applies.
#pragma once

#include "jail/supervisor/clients.h"

// Before the launch: raises the soft limits that would hamper the supervisor, init and file tools.
void waker_lift_own_limits(void);
// Whether the jail should stop, for this client to wake it under its own limits.
bool waker_should_restart(Client *client);
// Adds the client's settings to `spawn`. Returns a warning if they cannot all hold, or NULL.
const char *waker_adapt_command(Client *client, Arena *arena, Stockade__Spawn *spawn);
