// Starting a supervisor in the background.
#pragma once

#include "jail/store/store.h"
#include "jail/wire/control.h"

// The supervisor is this program again, run as `stockade supervise STATE NAME` with these.
enum { SUPERVISOR_LOCK_FD = 3, SUPERVISOR_WAKER_FD = 4 };

// Hands `lock` to a new supervisor and waits until the jail is up. If it is but the config's
// command could not start, `*failed_command` says why; otherwise that is NULL.
int wake_supervisor(const Store *store, int lock, Stockade__Ended **failed_command, Error *err)
    MUST_CHECK;
