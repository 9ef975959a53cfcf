// One request to a named jail's supervisor, and its answer.
#pragma once

#include "jail/store/store.h"
#include "jail/wire/control.h"
#include "jail/wire/protocol.h"

// Sends a request and receives its first Event. The code is ECONNRESET if the supervisor left
// without reading the request.
int named_ask(int connection, Arena *arena, const Stockade__Request *request, const Fds *fds,
              Stockade__Event **event, Error *err) MUST_CHECK;

// `*status` is NULL if the jail is not running. It wakes nothing and is no activity.
int named_inspect(const Store *store, Stockade__JailStatus **status, Error *err) MUST_CHECK;

typedef struct {
    const Store *store; // set by the caller
    Stockade__JailStatus
        *status; // in the store's arena; NULL if the jail is stopped, or on a failure
    Error error; // its code is 0 unless it failed
} Inspection;
// Asks the supervisors side by side, so that stalled ones do not add up. Wakes nothing.
void named_inspect_all(Inspection *items, size_t count, const Stockade__Inspect *what,
                       uint64_t patience_ms);
