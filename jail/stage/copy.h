// Keeping a layer's records true in a copy of it, for snapshots and forks.
//
// A copy is the layer of a jail that has been stopped since the copy was made. Whatever has reached
// the host since then, by an apply of the original too, counts as the host's own change.
#pragma once

#include "jail/stage/layer.h"

// Whether a copy does without this entry of a layer's folder.
bool layer_copy_skips(const char *name);

// Before the copy, under the lock of the open `folder`: records the host's side of every change.
// Best effort, because what is not recorded only makes conflicts more likely.
void layer_before_copy(int folder);
// After it: makes the records in `copy` fit its own files, whose ctimes are new.
int layer_after_copy(int original, int copy, Error *err) MUST_CHECK;
