// Managed processes: jobs without a client, whose output goes to the log.
#pragma once

#include "jail/supervisor/server.h"

// Returns the job number, or 0 with `err`.
uint32_t managed_start(Server *server, Arena *arena, Stockade__Spawn *spawn, Error *err);
void managed_update(Server *server, const Stockade__Event *event);
// Adds the processes to `status`, and a warning for whatever is left out of them.
void managed_describe(const Server *server, Arena *arena, Stockade__Status *status);
void managed_free(Server *server);
