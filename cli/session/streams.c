#include "cli/session/streams.h"

#include "jail/base/fd.h"
#include "jail/wire/stdio_pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

int streams_check(Error *err) {
    static const char names[][8] = {"stdin", "stdout", "stderr"};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat status;
        if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
            return fail(err, EISDIR, "%s is a directory", names[fd]);
    }
    return 0;
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void choose_kinds(Streams *streams, bool capture, bool merge) {
    struct stat status[3] = {0};
    int terminal = -1;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        bool is_device = fstat(fd, &status[fd]) == 0 && S_ISCHR(status[fd].st_mode);
        streams->kinds[fd] = STOCKADE__STREAM__STREAM_PIPE;
        // If stdout and stderr go to the same place, one pipe for both keeps their order.
        if (fd == STDERR_FILENO && (merge || (!capture && same_file(&status[1], &status[2])))) {
            streams->kinds[fd] = STOCKADE__STREAM__STREAM_STDOUT;
        } else if (!is_device || (capture && fd != STDIN_FILENO)) {
            continue;
        } else if (status[fd].st_rdev == makedev(1, 3)) {
            streams->kinds[fd] = STOCKADE__STREAM__STREAM_NULL;
        } else if (isatty(fd) && (terminal < 0 || same_file(&status[terminal], &status[fd]))) {
            streams->kinds[fd] = STOCKADE__STREAM__STREAM_TERMINAL;
            terminal = terminal < 0 ? fd : terminal;
        }
    }
    if (terminal >= 0)
        terminal_open(&streams->terminal, terminal, terminal == STDIN_FILENO,
                      terminal == STDIN_FILENO &&
                          streams->kinds[1] == STOCKADE__STREAM__STREAM_TERMINAL);
}

static int open_pipe(Streams *streams, int fd, Fds *fds) {
    int ends[2];
    if (stdio_pipe(ends) < 0)
        return -1;
    streams->pipes[fd] = ends[fd == STDIN_FILENO];
    fds->items[fds->count++] = ends[fd != STDIN_FILENO];
    return fcntl(streams->pipes[fd], F_SETFL, O_NONBLOCK);
}

int streams_open(Streams *streams, Loop *loop, Buffer *captures, bool merge, Fds *fds, Error *err) {
    *streams = (Streams){.loop = loop,
                         .pipes = {-1, -1, -1},
                         .input.pipe = -1,
                         .terminal = {.fd = -1, .master = -1}};
    choose_kinds(streams, captures, merge);
    // Write to the terminal through stdout or stderr if either is one, since stdin may be
    // read-only.
    int screen = streams->terminal.fd;
    for (int fd = STDERR_FILENO; fd > STDIN_FILENO; fd--) {
        streams->outputs[fd - 1] =
            (Output){.source = -1, .sink.fd = fd, .capture = captures ? &captures[fd - 1] : NULL};
        if (streams->kinds[fd] == STOCKADE__STREAM__STREAM_TERMINAL)
            screen = fd;
    }
    streams->outputs[OUTPUT_TERMINAL] = (Output){.source = -1, .sink.fd = screen};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (streams->kinds[fd] == STOCKADE__STREAM__STREAM_PIPE && open_pipe(streams, fd, fds) < 0)
            return fail_errno(err, "cannot create a pipe");
    return 0;
}

void streams_start(Streams *streams, int master, uint64_t output_limit) {
    int sources[] = {fd_take(&streams->pipes[1]), fd_take(&streams->pipes[2]),
                     master < 0 ? -1 : fcntl(master, F_DUPFD_CLOEXEC, 0)};
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        streams->outputs[i].limit = output_limit;
        if (sources[i] >= 0)
            output_start(&streams->outputs[i], streams->loop, sources[i]);
    }
    if (master >= 0)
        terminal_start(&streams->terminal, streams->loop, master);
    if (streams->pipes[0] >= 0)
        input_start(&streams->input, streams->loop, STDIN_FILENO, fd_take(&streams->pipes[0]));
}

void streams_finish(Streams *streams) {
    input_close(&streams->input, streams->loop);
    loop_remove(streams->loop, &streams->terminal.watch);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        output_finish(&streams->outputs[i]);
}

bool streams_busy(const Streams *streams) {
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        if (output_busy(&streams->outputs[i]))
            return true;
    return false;
}

void streams_close(Streams *streams) {
    input_close(&streams->input, streams->loop);
    terminal_close(&streams->terminal, streams->loop);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        output_close(&streams->outputs[i], streams->loop);
    for (size_t i = 0; i < COUNT(streams->pipes); i++)
        fd_close(&streams->pipes[i]);
}
