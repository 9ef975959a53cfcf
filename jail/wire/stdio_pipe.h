// The pipes whose ends are sent into a jail as a command's stdio.
#pragma once

#include "jail/base/macros.h"

// As pipe2(). Returns -1 with errno.
int stdio_pipe(int ends[2]) MUST_CHECK;
// Lets the jail's user reopen a pipe that was made elsewhere. Returns -1 with errno.
int stdio_pipe_share(int end) MUST_CHECK;
