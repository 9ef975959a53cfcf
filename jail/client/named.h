// Named jails, as a client uses them. Every function copes with other clients, and with a
// supervisor that starts, stops or is killed at the same moment.
#pragma once

#include "jail/store/record.h"
#include "jail/wire/result.h"

// What the caller wants of the jail. `Wish wish = {0}` is the jail as it exists.
typedef struct {
    Config *config; // validated; if set, a jail that does not exist is made from it
    bool exact;     // an existing jail must have this config
    bool replace;   // or else it is stopped and given it
} Wish;

// A connection to the jail's supervisor, which is woken if need be.
int named_connect(const Store *store, const Wish *wish, Error *err) MUST_CHECK;

// Runs `use` on a connection, and again on a new one whenever it fails with the code ECONNRESET,
// which says that the supervisor left without reading the request.
int named_use(const Store *store, const Wish *wish,
              int (*use)(int connection, void *owner, Error *err), void *owner, Error *err)
    MUST_CHECK;
// Sends a request and receives its first Event. Fails as named_use() expects.
int named_ask(int connection, Arena *arena, const Stockade__Request *request, const Fds *fds,
              Stockade__Event **event, Error *err) MUST_CHECK;

// Starts the jail unless it runs. If `owner` is not 0, the jail stops when that process exits.
// If the config's command cannot start, this fails with its exit status in `*exit_code`.
int named_start(const Store *store, const Wish *wish, pid_t owner, int *exit_code, Error *err)
    MUST_CHECK;
// Becomes the jail's supervisor, unless it runs. Returns the exit status.
int named_serve(const Store *store, const Wish *wish, Error *err) MUST_CHECK;

int named_exec(const Store *store, const Wish *wish, const Command *command, Result *result,
               Error *err) MUST_CHECK;
// Starts a managed process. `*event` is its Started, or its Ended if it could not start.
int named_detach(const Store *store, const Wish *wish, const Command *command,
                 Stockade__Event **event, Error *err) MUST_CHECK;

// `*status` is NULL if the jail is not running. It wakes nothing and is no activity.
int named_inspect(const Store *store, Stockade__Status **status, Error *err) MUST_CHECK;

// Stops the supervisor at the end of a connection and waits for that. An ephemeral jail stays:
// removing it is the caller's to decide.
int named_halt(int connection, uint64_t grace_ms, Error *err) MUST_CHECK;
// Stops the jail if it runs, and returns the store's lock, which keeps it stopped.
int named_seize(const Store *store, uint64_t grace_ms, Error *err) MUST_CHECK;
int named_stop(const Store *store, uint64_t grace_ms, Error *err) MUST_CHECK;
int named_remove(const Store *store, uint64_t grace_ms, Error *err) MUST_CHECK;
