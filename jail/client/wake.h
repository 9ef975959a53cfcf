// Starting a supervisor in the background.
#pragma once

#include "jail/client/claim.h"
#include "jail/wire/control.h"

// The supervisor is `stockade supervise STATE NAME`, run with these descriptors.
enum { SUPERVISOR_LOCK_FD = 3, SUPERVISOR_WAKER_FD = 4 };

// Shares `lock` with a new supervisor. `woken` says that the jail had its config already. Returns a
// socket, which becomes readable when the jail is up or has failed to start.
int wake_begin(const Store *store, const OpenOptions *options, int lock, bool woken, Error *err)
    MUST_CHECK;

typedef enum {
    WAKE_UP,
    WAKE_FAILED,  // no supervisor runs. The error's code is EAGAIN if it was killed
    WAKE_UNKNOWN, // the answer could not be read, so a supervisor may be running
} WakeOutcome;

// Reads that socket. If the jail is up but the config's command could not start, `*failed_command`
// says why; otherwise that is NULL.
WakeOutcome wake_finish(const Store *store, int answer, Stockade__Ended **failed_command,
                        Error *err) MUST_CHECK;
