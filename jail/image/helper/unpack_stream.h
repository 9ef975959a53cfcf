// Decompresses the layers in a thread of its own, a little ahead of the writer.
#pragma once

#include "jail/image/helper/blobs.h"

#include <sys/types.h>

typedef struct Stream Stream;

// `input` delivers the `count` blobs, one after the other. Both threads call
// `confine` before the first byte is read. There is no way to stop: the process just exits.
Stream *stream_start(int input, const Blob *blobs, size_t count, int (*confine)(Error *err),
                     Error *err) MUST_CHECK;

// Gives the next bytes, which stay valid until the next call. Returns their number, or -1, or 0
// once at the end of each blob.
ssize_t stream_read(Stream *stream, const void **data, Error *err) MUST_CHECK;
