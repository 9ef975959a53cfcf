// Writing to one of the caller's descriptors without blocking, and without making it non-blocking:
// that flag is shared with the caller.
#pragma once

#include <sys/types.h>

typedef struct {
    int fd;
    enum { SINK_UNKNOWN, SINK_PLAIN, SINK_SOCKET, SINK_REOPENED, SINK_CAREFUL } kind;
} Sink;

// As write(). On EAGAIN, wait for POLLOUT on sink->fd.
ssize_t sink_write(Sink *sink, const void *data, size_t size);
void sink_close(Sink *sink);
