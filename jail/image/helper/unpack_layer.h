// Applies one layer, a tar archive, to the tree.
#pragma once

#include "jail/image/helper/unpack_tree.h"

#include <sys/types.h>

// Gives the next bytes of the archive, which stay valid until the next call. Returns their number,
// or 0 at the end, or -1.
typedef ssize_t (*LayerRead)(void *source, const void **data, Error *err);

// Reads `source` to its end.
int layer_apply(Tree *tree, LayerRead read, void *source, Error *err) MUST_CHECK;
