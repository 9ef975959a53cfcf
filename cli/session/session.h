// The caller's side of one command: its streams, signals and terminal, from start to result.
#pragma once

#include "jail/base/loop.h"
#include "jail/wire/result.h"

// Sends `request`, whose spawn it gives stdio, over `channel`, and turns `loop` until the command
// has ended. Fails only where it cannot say what became of the command; the code is then
// ECONNRESET if the other side left without reading the request, which can then be sent again.
int session_run(Loop *loop, int channel, const Command *command, Stockade__Request *request,
                Result *result, Error *err) MUST_CHECK;

// Holds back the signals that a session passes on, so that none is lost while the jail starts.
void session_block_signals(void);
