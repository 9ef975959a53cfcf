// Creating, waking and connecting to named jails. Like the rest of this folder, it copes with other
// clients, and with a supervisor that starts, stops or is killed at the same moment.
#pragma once

#include "jail/store/record.h"

// What the caller wants of the jail. `OpenOptions options = {0}` is the jail as it exists.
typedef struct {
    Config *config; // validated; if set, a jail that does not exist is made from it
    bool exact;     // an existing jail must have this config
    bool replace;   // or else it is stopped and given it
} OpenOptions;

// A connection to the jail's supervisor, which is woken if need be.
int named_connect(const Store *store, const OpenOptions *options, Error *err) MUST_CHECK;

// Runs `use` on a connection, and again on a new one whenever it fails with the code ECONNRESET,
// which says that the supervisor left without reading the request.
int named_use(const Store *store, const OpenOptions *options,
              int (*use)(int connection, void *owner, Error *err), void *owner, Error *err)
    MUST_CHECK;

// Starts the jail unless it runs. If `owner` is not 0, the jail stops when that process exits.
// If the config's command cannot start, this fails with its exit status in `*exit_code`.
int named_start(const Store *store, const OpenOptions *options, pid_t owner, int *exit_code,
                Error *err) MUST_CHECK;
// For a caller that wants to be the supervisor. `*lock` is the store's, or -1 if the jail runs.
int named_claim(const Store *store, const OpenOptions *options, int *lock, Error *err) MUST_CHECK;
