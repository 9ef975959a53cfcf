// Requests on their way to init, which wait here while its socket is full.
#pragma once

#include "jail/base/loop.h"
#include "jail/wire/control.h"

typedef struct {
    Watch watch;
    struct Letter *first, *last;
} Outbox;

// `socket` is non-blocking.
void outbox_open(Outbox *outbox, Loop *loop, int socket);
// Takes over `fds`, which may be NULL. Returns -1 with errno if the request cannot be sent.
int outbox_send(Outbox *outbox, const Stockade__Request *request, Fds *fds) MUST_CHECK;
void outbox_close(Outbox *outbox);
