#include "jail/base/sink.h"

#include "jail/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static void examine(Sink *sink) {
    struct stat status;
    unsigned number = 0;
    sink->kind = SINK_PLAIN;
    if (fstat(sink->fd, &status) < 0 || (fcntl(sink->fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return;
    if (S_ISSOCK(status.st_mode))
        sink->kind = SINK_SOCKET;
    if (!S_ISFIFO(status.st_mode) && !isatty(sink->fd))
        return;
    // Reopening through /proc gives a separate open file, on which we can set O_NONBLOCK. That does
    // not work for a pty master, where it would create a new pty.
    bool is_master = !S_ISFIFO(status.st_mode) && ioctl(sink->fd, TIOCGPTN, &number) == 0;
    int own =
        is_master ? -1 : open(fd_path(sink->fd).text, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    sink->kind = own < 0 ? SINK_CAREFUL : SINK_REOPENED;
    if (own >= 0)
        sink->fd = own;
}

ssize_t sink_write(Sink *sink, const void *data, size_t size) {
    if (sink->kind == SINK_UNKNOWN)
        examine(sink);
    if (sink->kind == SINK_SOCKET)
        return send(sink->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sink->kind != SINK_CAREFUL)
        return write(sink->fd, data, size);
    // A pipe that polls as writable accepts PIPE_BUF bytes without blocking.
    if (poll(&(struct pollfd){.fd = sink->fd, .events = POLLOUT}, 1, 0) == 0) {
        errno = EAGAIN;
        return -1;
    }
    return write(sink->fd, data, size < PIPE_BUF ? size : PIPE_BUF);
}

void sink_close(Sink *sink) {
    if (sink->kind == SINK_REOPENED)
        fd_close(&sink->fd);
    sink->kind = SINK_UNKNOWN;
}
