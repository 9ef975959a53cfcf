// Getting a connection to a named jail: creating it, replacing its config and waking it as needed.
// It copes with other clients, and with a supervisor that starts, stops or is killed meanwhile.
#pragma once

#include "jail/client/claim.h"
#include "jail/client/stop.h"

typedef enum {
    OPEN_IF_RUNNING,   // a stopped jail is ERROR_NOT_RUNNING; needs no options
    OPEN_AWAKE,        // even if the config's command cannot start, so that an exec may repair it
    OPEN_STARTED,      // if the config's command cannot start, fail and take the new config back
    OPEN_TO_SUPERVISE, // as OPEN_AWAKE, but instead of waking the jail, give the store's lock
} OpenGoal;

typedef struct {
    // Set by the owner.
    Loop *loop;
    const Store *store; // its arena grows
    const OpenOptions *options;
    OpenGoal goal;
    // Takes over `fd`, the connection or the lock. If that is -1, `err` says why. It may free the
    // opener.
    void (*opened)(void *owner, int fd, const Error *err);
    void *owner;

    // Read by the owner.
    bool is_active;
    bool gave_lock;
    pid_t supervisor;
    int command_exit_code; // under OPEN_STARTED, if the config's command could not start

    Watch watch; // the time of the next try, or the answer of a supervisor that is starting
    Backoff backoff;
    uint64_t suspended_since; // when the supervisor was first seen suspended, or 0 if it is not
    int lock;
    Claim claim;
    Stopper stopper;
    Error failure; // reported once the jail has been stopped and its config taken back
} Opener;

void opener_start(Opener *opener);
// No callback follows. A supervisor that is starting goes on.
void opener_cancel(Opener *opener);
