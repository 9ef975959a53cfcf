// Requests that wait for their answer, for a program that does one thing at a time.
#pragma once

#include "jail/client/call.h"

typedef struct {
    Stockade__ClientReply *reply; // in the store's arena
    Fds fds;                      // the caller closes them
    pid_t supervisor;
} Answer;

// Makes a call that has a single reply. `options` is as in a Call. It takes over `fds`, and both
// they and `answer` may be NULL.
int named_ask(const Store *store, const OpenOptions *options,
              const Stockade__ClientRequest *request, const Fds *fds, Answer *answer, Error *err)
    MUST_CHECK;

enum { INSPECT_PATIENCE_MS = 5000 };

// `*status` is NULL if the jail is not running. This neither wakes the jail nor counts as a use of
// it.
int named_inspect(const Store *store, Stockade__JailStatus **status, Error *err) MUST_CHECK;

typedef struct {
    const Store *store; // set by the caller
    // In the store's arena. NULL if the jail is stopped, or on a failure.
    Stockade__JailStatus *status;
    Error error; // its code is 0 unless it failed
} Inspection;
// Queries the supervisors concurrently, so that the timeouts of stalled ones do not add up. Wakes
// nothing.
void named_inspect_all(Inspection *items, size_t count, const Stockade__Inspect *what,
                       uint64_t patience_ms);
