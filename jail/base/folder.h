// Making and emptying folders.
#pragma once

#include "jail/base/macros.h"

#include <sys/types.h>
#include <time.h>

// Opens the folder at an absolute path with O_PATH, making it and its parents as needed. A symlink
// on the way is refused, so the path must be a real one. Returns -1 with errno.
int folder_make(const char *path, mode_t mode) MUST_CHECK;

// Removes all that is in a folder, or with `since` only the files changed from then on, down to 32
// levels. It follows no symlink, enters no other mount, and goes on after a failure. Returns -1
// with the first errno.
int folder_empty(int dir, const char *path, const struct timespec *since) MUST_CHECK;
