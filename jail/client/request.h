// One request to a named jail's supervisor, and its answer.
#pragma once

#include "jail/store/store.h"
#include "jail/wire/control.h"

// Sends a request and receives its first Event. The code is ECONNRESET if the supervisor left
// without reading the request.
int named_ask(int connection, Arena *arena, const Stockade__Request *request, const Fds *fds,
              Stockade__Event **event, Error *err) MUST_CHECK;

// `*status` is NULL if the jail is not running. It wakes nothing and is no activity.
int named_inspect(const Store *store, Stockade__Status **status, Error *err) MUST_CHECK;
