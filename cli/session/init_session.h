// A session that talks straight to the jail's init, as `run` does.
#pragma once

#include "jail/base/loop.h"
#include "jail/wire/result.h"

// Gives `spawn` its stdio, sends it over `control`, and turns `loop` until the command has ended.
// Fails only where it cannot say what became of the command.
int init_session_run(Loop *loop, int control, const Command *command, const Stockade__Spawn *spawn,
                     Result *result, Error *err) MUST_CHECK;
