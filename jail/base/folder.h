// Making folders.
#pragma once

#include "jail/base/macros.h"

#include <sys/types.h>

// Opens the folder at an absolute path with O_PATH, making it and its parents as needed. A symlink
// on the way is refused, so the path must be a real one. Returns -1 with errno.
int folder_make(const char *path, mode_t mode) MUST_CHECK;
