// Asking a named jail to start a command.
#pragma once

#include "jail/client/start.h"
#include "jail/wire/result.h"

// As spawn_from_command(), with the caller's variables for pass_env to pick from.
Stockade__Spawn named_spawn(const Command *command);

// Starts a managed process. `*event` is its Started, or its Ended if it could not start.
int named_detach(const Store *store, const OpenOptions *options, const Command *command,
                 Stockade__Event **event, Error *err) MUST_CHECK;
