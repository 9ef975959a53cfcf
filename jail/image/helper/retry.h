// When to try a request again, and how long to wait first.
#pragma once

#include "jail/image/helper/http.h"

// `Backoff backoff = {0}` is ready.
typedef struct {
    int failures;      // since the download last got further than ever before
    uint64_t furthest; // in bytes
} Backoff;

// Whether the status says that the server is busy or broken for the moment.
bool status_is_transient(long status);
// Call it with the failure in `err`. It waits and returns 0 if another try is due.
int backoff_wait(Backoff *backoff, const Network *network, const Response *response, Error *err)
    MUST_CHECK;
// Returns false, early, if the pull is cancelled.
bool network_sleep(const Network *network, uint64_t milliseconds);
