// Follows a process whose streams the supervisor holds, with this process's stdio and terminal.
#pragma once

#include "jail/store/store.h"
#include "jail/wire/result.h"

// Passes on the kept output and then the live one, or with `capture` keeps them in the result.
// Returns 1 when the process has ended. Returns 0 on leaving it running; the result then has only
// `ending_signal`, which is 0 for the detach key, and SIGPIPE if the output's reader has left.
int named_attach(const Store *store, uint32_t id, bool capture, Result *result, Error *err)
    MUST_CHECK;
