// Messages on their way out of a non-blocking packet socket, which wait here while it is full.
// The owner watches the socket for POLLOUT while `first` is set, and then calls send_queue_flush().
#pragma once

#include "jail/wire/control.h"

// `SendQueue queue = {0}` is empty and ready.
typedef struct {
    struct QueuedPacket *first, *last;
    size_t bytes; // the memory that the waiting packets take
} SendQueue;

// Sends the message or queues it. Takes over `fds`, which may be NULL. -1 with errno.
int send_queue_send(SendQueue *queue, int socket, const ProtobufCMessage *message, Fds *fds,
                    uint32_t tag) MUST_CHECK;
// Sends what the socket takes. If a packet cannot be sent at all, drops it and returns -1 with
// errno and its `tag`.
int send_queue_flush(SendQueue *queue, int socket, uint32_t *tag) MUST_CHECK;
void send_queue_clear(SendQueue *queue);
