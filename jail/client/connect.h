// Reaching a jail's supervisor, through its socket or else with a signal.
#pragma once

#include "jail/store/store.h"

// Returns a non-blocking connection, and the supervisor's pid in `*supervisor`, which is 0 if it
// runs in another pid namespace. Fails with the code ECONNREFUSED if no supervisor listens, and
// with EAGAIN if one does but has stopped accepting.
int supervisor_connect(const Store *store, pid_t *supervisor, Error *err) MUST_CHECK;

// Asks a supervisor whose socket was deleted to make it again. Returns whether one was found.
bool supervisor_ask_to_listen(const Store *store);
// Whether a signal or a debugger has stopped the supervisor. It needs no socket.
bool supervisor_is_suspended(const Store *store);

// Sets the error for a supervisor that has stalled. Returns -1.
int supervisor_fail_unresponsive(const Store *store, Error *err);
// Sets the error for a stopped jail that the request does not wake. Returns -1.
int supervisor_fail_not_running(const Store *store, Error *err);
