// Descriptors. Functions here return -1 with errno, for the caller to add the context.
#pragma once

#include "jail/base/macros.h"

#include <dirent.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

// Closes *fd unless it is negative, and sets it to -1. Keeps errno.
void fd_close(int *fd);
#define AUTO_CLOSE CLEANUP(fd_close)

// Moves a descriptor out of an AUTO_CLOSE variable.
static inline int fd_take(int *fd) {
    int taken = *fd;
    *fd = -1;
    return taken;
}

// These wait where the descriptor is non-blocking, and go on after a signal.
ssize_t fd_read(int fd, void *data, size_t size) MUST_CHECK;
int fd_write_all(int fd, const void *data, size_t size) MUST_CHECK;

// Writes `text` to an existing control file, such as one in /proc.
int fd_write_file(int dir, const char *path, const char *text) MUST_CHECK;
int fd_set_nonblocking(int fd) MUST_CHECK;

// Closes every descriptor from `first` up, but for those in `keep`, where -1 is ignored.
int fd_close_from(int first, const int *keep, size_t count) MUST_CHECK;

// openat2() with O_CLOEXEC. It serves set-up only: in the jail, the seccomp filter may refuse it or
// leave it to init.
int fd_open_resolved(int dir, const char *path, int flags, uint64_t resolve) MUST_CHECK;

typedef struct {
    char text[32];
} FdPath;
// "/proc/self/fd/N", for calls that take no descriptor.
FdPath fd_path(int fd);

// Lists the folder `path` below `dir`; a symlink in the last place is refused.
DIR *dir_open(int dir, const char *path);
// The next entry other than "." and "..". At the end, NULL with errno 0.
struct dirent *dir_next(DIR *listing);
void dir_close(DIR **listing);
#define AUTO_CLOSEDIR CLEANUP(dir_close)
