// Reading a file tool's frames without blocking. They come from inside the jail, so each is checked
// against its limit before any memory is set aside for it.
#pragma once

#include "jail/base/error.h"
#include "jail/wire/channel.h"

// `FrameReader reader = {0}` is ready.
typedef struct {
    uint32_t header[2]; // the kind and the length
    size_t header_length;
    Buffer payload;
} FrameReader;

// Reads from a non-blocking channel. Returns the kind of a whole frame, DATA or MESSAGE, whose
// bytes are in `payload` until the next call; or 0 if more has to arrive. The code is ENOMSG if the
// channel has ended.
int frame_read(FrameReader *reader, int channel, Error *err) MUST_CHECK;
// Appends a frame to `out`.
void frame_add(Buffer *out, FrameKind kind, const void *data, size_t length);
