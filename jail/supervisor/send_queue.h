// Requests on their way to init, which wait here while its socket is full.
#pragma once

#include "jail/base/loop.h"
#include "jail/wire/control.h"

typedef struct {
    Watch watch;
    struct QueuedPacket *first, *last;
} SendQueue;

// `socket` is non-blocking.
void send_queue_open(SendQueue *queue, Loop *loop, int socket);
// Takes over `fds`, which may be NULL. Returns -1 with errno if the request cannot be sent.
int send_queue_send(SendQueue *queue, const Stockade__Request *request, Fds *fds) MUST_CHECK;
void send_queue_close(SendQueue *queue);
