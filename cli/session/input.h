// Copies the caller's stdin into a command's pipe. The jail never gets the caller's own descriptor,
// because it could reopen that through /proc, even for writing.
#pragma once

#include "jail/base/buffer.h"
#include "jail/base/loop.h"

#include <sys/types.h>

typedef struct {
    int source, pipe;
    mode_t kind; // of the source
    Watch watch;
    // At first, bytes are only peeked at: they leave the source once the command has read them. So
    // a command that ignores its stdin leaves it whole for the caller's next reader.
    bool peeking;
    size_t peeked, read_so_far;
    Buffer pending;
    int read_error; // the errno value that cut the input short
} Input;

// Takes over `pipe`, the non-blocking write end.
void input_start(Input *input, Loop *loop, int source, int pipe);
void input_close(Input *input, Loop *loop);
