#include "jail/client/frames.h"

#include <errno.h>
#include <unistd.h>

enum { MOST_MESSAGE_BYTES = 64 << 20 };

// Returns the number of bytes, which is 0 if none are waiting.
static ssize_t read_some(int channel, void *data, size_t size, Error *err) {
    ssize_t got = TEMP_FAILURE_RETRY(read(channel, data, size));
    if (got == 0 || (got < 0 && errno == ECONNRESET))
        return fail(err, ENOMSG, "the file tool ended without an answer");
    if (got < 0)
        return errno == EAGAIN ? 0 : fail_errno(err, "cannot read from the file tool");
    return got;
}

int frame_read(FrameReader *reader, int channel, Error *err) {
    Buffer *payload = &reader->payload;
    while (reader->header_length < sizeof reader->header) {
        ssize_t got = read_some(channel, (char *)reader->header + reader->header_length,
                                sizeof reader->header - reader->header_length, err);
        if (got <= 0)
            return (int)got;
        reader->header_length += (size_t)got;
        buffer_set_length(payload, 0);
    }
    uint32_t kind = reader->header[0], length = reader->header[1];
    if (kind != FRAME_MESSAGE && kind != FRAME_DATA)
        return fail(err, EPROTO, "the file tool sent a frame of the unexpected kind %u", kind);
    if (length > (kind == FRAME_DATA ? CHANNEL_CHUNK : MOST_MESSAGE_BYTES))
        return fail(err, EPROTO, "the file tool sent a frame of %u bytes, over the limit", length);
    while (payload->length < length) {
        size_t left = length - payload->length;
        ssize_t got = read_some(channel, buffer_reserve(payload, left), left, err);
        if (got <= 0)
            return (int)got;
        buffer_set_length(payload, payload->length + (size_t)got);
    }
    reader->header_length = 0;
    return (int)kind;
}

void frame_add(Buffer *out, FrameKind kind, const void *data, size_t length) {
    uint32_t header[] = {kind, (uint32_t)length};
    buffer_add(out, header, sizeof header);
    if (length)
        buffer_add(out, data, length);
}
