// Memory for a growing table that children do not inherit, so that it adds nothing to their size.
// `Unforked table = {0}` is empty and ready. It lasts until the process ends.
#pragma once

#include "jail/base/macros.h"

#include <stddef.h>

typedef struct {
    void *items;
    size_t count;
    size_t mapped_bytes;
} Unforked;

// Opens a gap for one zeroed item at `index`, and returns it. The other items may move. Returns
// NULL with errno.
void *unforked_insert(Unforked *table, size_t index, size_t item_size) MUST_CHECK;
