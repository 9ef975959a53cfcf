// The stdin of a process whose streams the supervisor holds: a pipe or a pty. Each `input` request
// waits here, in turn, until all of its data is written.
#pragma once

#include "jail/supervisor/clients.h"

typedef struct {
    Loop *loop;
    Watch watch; // its fd is -1 if there is no stdin, or it is closed
    struct PendingInput *first;
} StdinWriter;

#define STDIN_WRITER_NONE ((StdinWriter){.watch.fd = -1})

// Takes over `fd`, also when it fails. -1 with errno.
int stdin_writer_open(StdinWriter *input, Loop *loop, int fd) MUST_CHECK;
bool stdin_writer_is_open(const StdinWriter *input);
// Queues a request's data, and answers `client` once it is written. `input` must be open.
void stdin_writer_add(StdinWriter *input, Client *client, const Stockade__Input *request);
// Drops the request of a client that has left. One that is partly written is finished first.
void stdin_writer_cancel(StdinWriter *input, const Client *client);
// Fails the requests that still wait.
void stdin_writer_close(StdinWriter *input);
