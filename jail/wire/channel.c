#include "jail/wire/channel.h"

#include "jail/base/fd.h"

#include <errno.h>
#include <sys/uio.h>

typedef struct {
    uint32_t kind, length;
} Header;

int channel_send(int channel, FrameKind kind, const void *data, size_t length) {
    Header header = {kind, (uint32_t)length};
    // One call sends a small frame whole, so that its reader wakes only once.
    struct iovec parts[] = {{&header, sizeof header}, {(void *)data, length}};
    ssize_t sent = writev(channel, parts, COUNT(parts));
    size_t done = sent < 0 ? 0 : (size_t)sent;
    size_t of_header = done < sizeof header ? done : sizeof header, of_data = done - of_header;
    if ((sent >= 0 || errno == EAGAIN || errno == EINTR) &&
        fd_write_all(channel, (char *)&header + of_header, sizeof header - of_header) == 0 &&
        (of_data == length ||
         fd_write_all(channel, (const char *)data + of_data, length - of_data) == 0))
        return 0;
    errno = errno == ECONNRESET ? EPIPE : errno;
    return -1;
}

int channel_send_message(int channel, const ProtobufCMessage *message) {
    AUTO_FREE uint8_t *packed = xrealloc(NULL, protobuf_c_message_get_packed_size(message));
    return channel_send(channel, FRAME_MESSAGE, packed, protobuf_c_message_pack(message, packed));
}

static int read_exactly(int channel, void *data, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t got = fd_read(channel, (char *)data + done, length - done);
        if (got <= 0) {
            errno = got == 0 || errno == ECONNRESET ? EPIPE : errno;
            return -1;
        }
        done += (size_t)got;
    }
    return 0;
}

int channel_receive(int channel, Buffer *payload, size_t limit) {
    Header header;
    buffer_set_length(payload, 0);
    if (read_exactly(channel, &header, sizeof header) < 0)
        return -1;
    if (header.kind < FRAME_MESSAGE || header.kind > FRAME_END || header.length > limit) {
        errno = EPROTO;
        return -1;
    }
    if (read_exactly(channel, buffer_reserve(payload, header.length), header.length) < 0)
        return -1;
    buffer_set_length(payload, header.length);
    return (int)header.kind;
}
