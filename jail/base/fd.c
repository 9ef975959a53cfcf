#include "jail/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

void fd_close(int *fd) {
    if (*fd < 0)
        return;
    int saved = errno;
    close(fd_take(fd));
    errno = saved;
}

static bool should_retry(int fd, short events) {
    if (errno != EAGAIN)
        return errno == EINTR;
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) >= 0 || errno == EINTR;
}

ssize_t fd_read(int fd, void *data, size_t size) {
    for (;;) {
        ssize_t got = read(fd, data, size);
        if (got >= 0 || !should_retry(fd, POLLIN))
            return got;
    }
}

int fd_write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (!should_retry(fd, POLLOUT))
            return -1;
    }
    return 0;
}

int fd_write_file(int dir, const char *path, const char *text) {
    AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : fd_write_all(fd, text, strlen(text));
}

int fd_set_nonblocking(int fd) {
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 ? -1 : fcntl(fd, F_SETFL, flags | O_NONBLOCK);
}

int fd_close_from(int first, const int *keep, size_t count) {
    for (;;) {
        int kept = INT_MAX;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= first && keep[i] < kept)
                kept = keep[i];
        if (kept > first && syscall(SYS_close_range, first, kept - 1, 0) < 0)
            return -1;
        if (kept == INT_MAX)
            return 0;
        first = kept + 1;
    }
}

int fd_open_resolved(int dir, const char *path, int flags, uint64_t resolve) {
    struct open_how how = {.flags = (uint64_t)(flags | O_CLOEXEC), .resolve = resolve};
    // openat2() fails with EAGAIN if a mount or rename anywhere on the host races with a confined
    // lookup of "..".
    for (int tries = 0;; tries++) {
        int fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
        if (fd >= 0 || errno != EAGAIN || tries == 1000)
            return fd;
    }
}

FdPath fd_path(int fd) {
    FdPath path;
    (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

DIR *dir_open(int dir, const char *path) {
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing)
        fd_take(&fd);
    return listing;
}

struct dirent *dir_next(DIR *listing) {
    for (;;) {
        errno = 0;
        struct dirent *entry = readdir(listing);
        if (!entry || (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0))
            return entry;
    }
}

void dir_close(DIR **listing) {
    int saved = errno;
    if (*listing)
        closedir(*listing);
    *listing = NULL;
    errno = saved;
}
