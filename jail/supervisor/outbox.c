#include "jail/supervisor/outbox.h"

#include <errno.h>

typedef struct Letter {
    struct Letter *next;
    Fds fds;
    size_t size;
    uint8_t bytes[];
} Letter;

static void drop_first(Outbox *outbox) {
    Letter *letter = outbox->first;
    outbox->first = letter->next;
    fds_close(&letter->fds);
    free(letter);
}

static int flush(Outbox *outbox) {
    int status = 0;
    while (outbox->first) {
        status = packet_send(outbox->watch.fd, outbox->first->bytes, outbox->first->size,
                             &outbox->first->fds);
        if (status < 0 && errno == EAGAIN)
            break;
        drop_first(outbox);
    }
    outbox->watch.events = outbox->first ? POLLOUT : 0;
    return outbox->first ? 0 : status;
}

static void on_writable(void *owner, short revents) {
    (void)revents;
    flush(owner);
}

void outbox_open(Outbox *outbox, Loop *loop, int socket) {
    *outbox = (Outbox){.watch = {.fd = socket, .ready = on_writable, .owner = outbox}};
    loop_add(loop, &outbox->watch);
}

int outbox_send(Outbox *outbox, const Stockade__Request *request, Fds *fds) {
    Letter *letter =
        xcalloc(1, sizeof *letter + protobuf_c_message_get_packed_size(&request->base));
    letter->size = protobuf_c_message_pack(&request->base, letter->bytes);
    if (fds) {
        letter->fds = *fds;
        fds->count = 0;
    }
    *(outbox->first ? &outbox->last->next : &outbox->first) = letter;
    outbox->last = letter;
    return flush(outbox);
}

void outbox_close(Outbox *outbox) {
    while (outbox->first)
        drop_first(outbox);
}
