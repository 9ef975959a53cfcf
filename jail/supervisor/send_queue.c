#include "jail/supervisor/send_queue.h"

#include <errno.h>

typedef struct QueuedPacket {
    struct QueuedPacket *next;
    Fds fds;
    uint32_t tag;
    size_t size;
    uint8_t bytes[];
} QueuedPacket;

static void drop_first(SendQueue *queue) {
    QueuedPacket *packet = queue->first;
    queue->first = packet->next;
    queue->bytes -= sizeof *packet + packet->size;
    fds_close(&packet->fds);
    free(packet);
}

int send_queue_flush(SendQueue *queue, int socket, uint32_t *tag) {
    while (queue->first) {
        const QueuedPacket *packet = queue->first;
        int status = packet_send(socket, packet->bytes, packet->size, &packet->fds);
        if (status < 0 && errno == EAGAIN)
            break;
        *tag = packet->tag;
        drop_first(queue);
        if (status < 0)
            return -1;
    }
    return 0;
}

int send_queue_send(SendQueue *queue, int socket, const ProtobufCMessage *message, Fds *fds,
                    uint32_t tag) {
    QueuedPacket *packet = xcalloc(1, sizeof *packet + protobuf_c_message_get_packed_size(message));
    packet->size = protobuf_c_message_pack(message, packet->bytes);
    packet->tag = tag;
    if (fds) {
        packet->fds = *fds;
        fds->count = 0;
    }
    bool must_wait = queue->first;
    *(must_wait ? &queue->last->next : &queue->first) = packet;
    queue->last = packet;
    queue->bytes += sizeof *packet + packet->size;
    return must_wait ? 0 : send_queue_flush(queue, socket, &tag);
}

void send_queue_clear(SendQueue *queue) {
    while (queue->first)
        drop_first(queue);
}
