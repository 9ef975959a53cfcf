// Replacing text in a file's bytes, in keeping with its line ends and encoding.
#pragma once

#include "jail/base/buffer.h"

typedef struct {
    const char *data;
    size_t length;
} Bytes;

// Returns how often `old`, which is not empty, occurs in `file`. If that is once, or with `all` at
// least once, `out` gets the edited file. Returns -1 if that would exceed `limit` bytes.
long replace_text(Bytes file, Bytes old, Bytes new, bool all, size_t limit, Buffer *out);
