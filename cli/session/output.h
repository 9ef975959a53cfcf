// Carries a command's output to the caller or into a buffer, in flat memory.
#pragma once

#include "jail/base/buffer.h"
#include "jail/base/loop.h"
#include "jail/base/sink.h"

typedef struct {
    // Set by the owner.
    Sink sink;
    Buffer *capture; // if set, it gets the bytes instead of the sink
    uint64_t limit;  // what comes after is dropped

    // Read by the owner.
    int source; // non-blocking; -1 once it has ended or the sink is gone
    bool truncated;
    int error; // an errno value; a reader that left is no error

    Watch watch;
    Buffer pending;
    uint64_t taken;
    bool finishing;
    size_t left; // while finishing: the most that the command can have left in the source
} Output;

// Takes over `source`.
void output_start(Output *output, Loop *loop, int source);
// The command has ended: carries what it wrote, without waiting for others that hold its end.
void output_finish(Output *output);
bool output_busy(const Output *output);
void output_close(Output *output, Loop *loop);
