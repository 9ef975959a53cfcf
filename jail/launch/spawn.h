// Fills in the parts of a command that come from the jail's config. Runs in the supervisor.
#pragma once

#include "jail/config/config.h"
#include "jail/wire/control.h"

// Adds the variables, folder and timeout. `caller` is the environment that pass_env picks from.
void spawn_complete(Arena *arena, const Config *config, char *const *caller,
                    Stockade__Spawn *spawn);
