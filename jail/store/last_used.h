// When a named jail was last used, in Unix time: the mtime of the empty file `used`.
#pragma once

#include "jail/store/store.h"

// Best effort. It needs no free descriptor, and no free space once the file exists.
void last_used_touch(const Store *store, int64_t when);
// A jail of release 0.1 has no such file, and gives its folder's mtime: its last start or stop.
// Returns 0 if neither can be read.
int64_t last_used_read(const Store *store);
