// Telling an index that was only refreshed from one that was changed, without running git.
#pragma once

#include "jail/base/buffer.h"

// Whether two index files have the same entries, ignoring the cached times and sizes. If in doubt,
// false.
bool index_is_same(const Buffer *left, const Buffer *right, bool sha256);
