// A request to a named jail, from finding or waking its supervisor to the last reply.
//
// This is the way into the library. A call runs on its owner's loop, beside any number of others,
// and never waits for another process. It uses only the descriptors, variables and umask that it is
// given, and touches no signal handling. Fill in the first fields, leave the rest zero, and start
// it. Callbacks come only from the loop, and each may close the call and free it.
//
// file_call.h adds the data of a file tool, and request.h has versions that wait.
#pragma once

#include "jail/client/open.h"

typedef struct {
    // Set by the owner. What they point to must last until call_close().
    Loop *loop;
    const Store *store;         // its arena grows, so a server gives each call its own
    const OpenOptions *options; // NULL: a stopped jail is not woken, but is ERROR_NOT_RUNNING
    Stockade__ClientRequest request;
    Fds fds;              // sent with the request; the call takes them over
    uint64_t patience_ms; // 0: wait for as long as the supervisor answers pings
    void (*replied)(void *owner, const Reply *reply);
    // The call is closed already. The code is EPIPE if the connection ended without a reason.
    void (*failed)(void *owner, const Error *err);
    void *owner;
    // The pid of the supervisor that took the request. A request that names a process sets it
    // beforehand, because the id means something else to the jail's next supervisor.
    pid_t supervisor;

    bool is_active; // until it fails or is closed
    int tries;
    Opener opener;
    Exchange exchange; // the owner may signal, release and hold through it
} Call;

void call_start(Call *call);
// Cancels the request if it is still open. It may be called twice, and on a call that is all zero.
void call_close(Call *call);
