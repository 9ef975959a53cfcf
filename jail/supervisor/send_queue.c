#include "jail/supervisor/send_queue.h"

#include <errno.h>

typedef struct QueuedPacket {
    struct QueuedPacket *next;
    Fds fds;
    size_t size;
    uint8_t bytes[];
} QueuedPacket;

static void drop_first(SendQueue *queue) {
    QueuedPacket *packet = queue->first;
    queue->first = packet->next;
    fds_close(&packet->fds);
    free(packet);
}

static int flush(SendQueue *queue) {
    int status = 0;
    while (queue->first) {
        status = packet_send(queue->watch.fd, queue->first->bytes, queue->first->size,
                             &queue->first->fds);
        if (status < 0 && errno == EAGAIN)
            break;
        drop_first(queue);
    }
    queue->watch.events = queue->first ? POLLOUT : 0;
    return queue->first ? 0 : status;
}

static void on_writable(void *owner, short revents) {
    (void)revents;
    flush(owner);
}

void send_queue_open(SendQueue *queue, Loop *loop, int socket) {
    *queue = (SendQueue){.watch = {.fd = socket, .ready = on_writable, .owner = queue}};
    loop_add(loop, &queue->watch);
}

int send_queue_send(SendQueue *queue, const Stockade__Request *request, Fds *fds) {
    QueuedPacket *packet =
        xcalloc(1, sizeof *packet + protobuf_c_message_get_packed_size(&request->base));
    packet->size = protobuf_c_message_pack(&request->base, packet->bytes);
    if (fds) {
        packet->fds = *fds;
        fds->count = 0;
    }
    *(queue->first ? &queue->last->next : &queue->first) = packet;
    queue->last = packet;
    return flush(queue);
}

void send_queue_close(SendQueue *queue) {
    while (queue->first)
        drop_first(queue);
}
