// When a jail stops: on request, or after it has gone unused for its idle timeout.
#pragma once

#include "jail/supervisor/server.h"

// Starts the idle timer.
void stop_open(Server *server);
// Asks init to end the jail. Init gets `grace_ms` for that. `reason` is for the `stop` event.
void stop_begin(Server *server, const char *reason, uint64_t grace_ms);
// Whether the jail is paused, has a process or a call, or was used after this Unix time.
bool stop_is_used_since(Server *server, int64_t since);
// After each turn of the loop: notes whether the jail is in use, and sets the idle timer.
void stop_settle(Server *server);
