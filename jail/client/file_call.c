#include "jail/client/file_call.h"

#include "jail/base/fd.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>

enum { MOST_REPLY_BYTES = 64 << 20 };

// Here and below, a tool that stops listening has left a reply that says why.
static void send_buffer(int channel, const Buffer *buffer) {
    for (size_t done = 0; done < buffer->length; done += CHANNEL_CHUNK) {
        size_t left = buffer->length - done;
        if (channel_send(channel, FRAME_DATA, buffer->data + done,
                         left < CHANNEL_CHUNK ? left : CHANNEL_CHUNK) < 0)
            return;
    }
    (void)!channel_send(channel, FRAME_END, NULL, 0);
}

static bool has_replied(int channel, int input) {
    struct pollfd polled[] = {{.fd = channel, .events = POLLIN}, {.fd = input, .events = POLLIN}};
    return poll(polled, COUNT(polled), -1) > 0 && polled[0].revents;
}

static int send_input(int channel, const FileData *data, Error *err) {
    AUTO_FREE char *chunk = xrealloc(NULL, CHANNEL_CHUNK);
    for (uint64_t total = 0; !has_replied(channel, data->fd);) {
        ssize_t got = fd_read(data->fd, chunk, CHANNEL_CHUNK);
        if (got < 0)
            return fail(err, EIO, "nothing was written, because the input cannot be read: %s",
                        strerror(errno));
        total += (uint64_t)got;
        if (data->has_size && (got ? total > data->size : total < data->size))
            return fail(err, EINVAL,
                        "nothing was written, because the input has %s than %" PRIu64 " bytes",
                        got ? "more" : "fewer", data->size);
        if (channel_send(channel, got ? FRAME_DATA : FRAME_END, chunk, (size_t)got) < 0 || !got)
            break;
    }
    return 0;
}

static int receive(Arena *arena, int channel, const FileData *data, Stockade__FileReply **reply,
                   Error *err) {
    AUTO_BUFFER Buffer payload = {0};
    int kind = 0;
    while ((kind = channel_receive(channel, &payload, MOST_REPLY_BYTES)) == FRAME_DATA) {
        if (data->buffer)
            buffer_add(data->buffer, payload.data, payload.length);
        else if (fd_write_all(data->fd, payload.data, payload.length) < 0)
            return fail(err, errno == EPIPE ? ESHUTDOWN : EIO,
                        "cannot pass on the file's bytes: %s", strerror(errno));
    }
    *reply = kind == FRAME_MESSAGE
                 ? channel_unpack(arena, &stockade__file_reply__descriptor, &payload)
                 : NULL;
    return *reply ? 0 : fail(err, ENOMSG, "the file tool ended without an answer");
}

int files_call(Arena *arena, int channel, const Stockade__FileRequest *request,
               const FileData *data, Stockade__FileReply **reply, Error *err) {
    if (channel_send_message(channel, &request->base) == 0 &&
        request->tool == STOCKADE__TOOL__TOOL_WRITE) {
        if (data->buffer)
            send_buffer(channel, data->buffer);
        else if (send_input(channel, data, err) < 0)
            return -1;
    }
    return receive(arena, channel, data, reply, err);
}
