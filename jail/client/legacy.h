// Talking to a supervisor of release 0.1, which knows only control.proto's Request and Event.
// These translate, so that the rest of the library sees the client protocol alone.
#pragma once

#include "jail/client/messages.h"
#include "jail/store/store.h"
#include "jail/wire/control.h"

// Whether release 0.1 can do what `request` asks.
bool legacy_supports(const Stockade__ClientRequest *request);
// Sets the error for a request that release 0.1 does not support. Returns -1.
int legacy_fail_restart_needed(const Store *store, Error *err);

// As control_send(), for a supported request.
int legacy_send(int connection, const Stockade__ClientRequest *request, const Fds *fds) MUST_CHECK;

// The reply to `request` that a packet stands for, in `arena`. NULL if the packet is malformed.
Stockade__ClientReply *legacy_unpack(Arena *arena, const Stockade__ClientRequest *request,
                                     const Buffer *packet, Error *err) MUST_CHECK;
