// A command's stdin, stdout and stderr, from the caller's side.
#pragma once

#include "cli/session/input.h"
#include "cli/session/output.h"
#include "cli/session/terminal.h"
#include "jail/wire/control.h"

enum { OUTPUT_STDOUT, OUTPUT_STDERR, OUTPUT_TERMINAL, OUTPUT_COUNT };

typedef struct {
    Loop *loop;
    Stockade__Stream kinds[3];
    int pipes[3]; // our ends, until the command has started
    Input input;
    Output outputs[OUTPUT_COUNT];
    Terminal terminal;
} Streams;

// Checks that the caller's descriptors 0 to 2 can serve as stdio.
int streams_check(Error *err) MUST_CHECK;

// Decides what each of the three becomes, which is then in `kinds`, and puts the command's ends of
// the pipes in `fds`. `captures`, unless NULL, are two buffers for stdout and stderr.
int streams_open(Streams *streams, Loop *loop, Buffer *captures, bool merge, Fds *fds, Error *err)
    MUST_CHECK;
// The command runs. `master` is its pty, which this takes over, or -1.
void streams_start(Streams *streams, int master, uint64_t output_limit);
// The command has ended. Turn the loop for as long as streams_busy().
void streams_finish(Streams *streams);
bool streams_busy(const Streams *streams);
// Also after streams_open() has failed.
void streams_close(Streams *streams);
