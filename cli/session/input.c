#include "cli/session/input.h"

#include "jail/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

// While peeking, the pipe holds one page, so that it polls as writable exactly when it is empty.
// That is slow, so a command that has read PEEKING_LIMIT bytes is taken to want them all.
enum { PAGE = 4096, CHUNK = 65536, PEEKING_LIMIT = 65536 };

static size_t unread(int fd) {
    int count = 0;
    return ioctl(fd, FIONREAD, &count) < 0 ? 0 : (size_t)count;
}

// Consumes `count` of the peeked bytes from the source, and leaves the rest there.
static void settle(Input *input, size_t count) {
    char page[PAGE];
    input->peeked = 0;
    input->read_so_far += count;
    if (count && input->kind == S_IFREG)
        (void)lseek(input->source, (off_t)count, SEEK_CUR);
    else if (count && unread(input->source) >= count)
        (void)!read(input->source, page, count);
}

static ssize_t peek(const Input *input) {
    char page[PAGE];
    if (input->kind == S_IFIFO)
        return tee(input->source, input->pipe, PAGE, SPLICE_F_NONBLOCK);
    ssize_t got = input->kind == S_IFREG
                      ? pread(input->source, page, PAGE, lseek(input->source, 0, SEEK_CUR))
                      : recv(input->source, page, PAGE, MSG_PEEK | MSG_DONTWAIT);
    return got <= 0 ? got : write(input->pipe, page, (size_t)got);
}

static void wait_for(Input *input, bool pipe) {
    input->watch.fd = pipe ? input->pipe : input->source;
    input->watch.events = pipe ? POLLOUT : POLLIN;
}

static void end(Input *input) {
    size_t in_pipe = input->peeked ? unread(input->pipe) : 0;
    settle(input, input->peeked > in_pipe ? input->peeked - in_pipe : 0);
    input->watch.events = 0;
    fd_close(&input->pipe);
}

static void write_pending(Input *input) {
    ssize_t written = write(input->pipe, input->pending.data, input->pending.length);
    if (written > 0)
        buffer_consume(&input->pending, (size_t)written);
    wait_for(input, input->pending.length > 0);
    if (written < 0 && errno != EAGAIN)
        end(input);
}

static void on_pipe_ready(Input *input, short revents) {
    if (input->pending.length) {
        write_pending(input);
        return;
    }
    if (revents & POLLERR) {
        end(input);
        return;
    }
    // If the pipe is writable but not empty, the command has enlarged it. We can then no longer
    // tell what it has read, so count the bytes as consumed and stop peeking.
    bool enlarged = input->peeked && unread(input->pipe);
    settle(input, input->peeked);
    wait_for(input, false);
    if (enlarged) {
        input->peeking = false;
    } else if (input->peeking && input->read_so_far >= PEEKING_LIMIT) {
        input->peeking = false;
        (void)fcntl(input->pipe, F_SETPIPE_SZ, CHUNK);
    }
}

// Whether an error says only that one of the two sides has left.
static bool is_hangup(const Input *input, int code) {
    return code == EPIPE || code == ECONNRESET || code == ENOTCONN ||
           (code == EIO && input->kind == S_IFCHR);
}

static void on_source_ready(Input *input) {
    ssize_t got = input->peeking
                      ? peek(input)
                      : read(input->source, buffer_reserve(&input->pending, CHUNK), CHUNK);
    if (got < 0 && errno == EAGAIN) {
        // The pipe may be full: the command can write to its own stdin.
        wait_for(input, input->peeking);
    } else if (got <= 0) {
        input->read_error = got < 0 && !is_hangup(input, errno) ? errno : 0;
        end(input);
    } else if (input->peeking) {
        input->peeked = (size_t)got;
        wait_for(input, true);
    } else {
        buffer_set_length(&input->pending, (size_t)got);
        write_pending(input);
    }
}

static void on_ready(void *owner, short revents) {
    Input *input = owner;
    if (input->watch.fd == input->pipe)
        on_pipe_ready(input, revents);
    else
        on_source_ready(input);
}

static bool can_peek(int source, mode_t kind) {
    int type = 0;
    socklen_t size = sizeof type;
    if (kind == S_IFSOCK)
        return getsockopt(source, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
    return kind == S_IFIFO || (kind == S_IFREG && lseek(source, 0, SEEK_CUR) >= 0);
}

void input_start(Input *input, Loop *loop, int source, int pipe) {
    struct stat status = {0};
    (void)fstat(source, &status);
    *input = (Input){.source = source, .pipe = pipe, .kind = status.st_mode & S_IFMT};
    input->peeking = can_peek(source, input->kind) && fcntl(pipe, F_SETPIPE_SZ, PAGE) >= 0;
    input->watch = (Watch){.ready = on_ready, .owner = input};
    wait_for(input, false);
    loop_add(loop, &input->watch);
    // Treat a write-only stdin, as nohup leaves it, as empty. A pipe's write end would never poll
    // as readable.
    if ((fcntl(source, F_GETFL) & O_ACCMODE) == O_WRONLY)
        end(input);
}

void input_close(Input *input, Loop *loop) {
    end(input);
    loop_remove(loop, &input->watch);
    buffer_free(&input->pending);
}
