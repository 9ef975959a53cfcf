// Deciding whether a path of the layer is a change, and whether it is a conflict.
#pragma once

#include "jail/stage/changes.h"

// The Base for a path that has none yet.
Stockade__Base *base_for(const Layer *layer, const Change *change);

// Whether both sides are alike right now: 1, 0, or -1 with errno.
int change_is_equal(const Layer *layer, const Change *change) MUST_CHECK;

// Sets `differs` and `conflict`. Returns -1 with errno.
int change_compare(const Layer *layer, Change *change) MUST_CHECK;
