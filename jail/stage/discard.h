// Dropping the selected changes, so that the jail sees the host's files again.
#pragma once

#include "jail/stage/git/repository.h"

// Each sets the outcomes of the changes and repositories. The first two fail only if the bases
// cannot be stored.

// For a running jail. `view` is the mounted overlay, as the jail sees it.
int changes_discard(Layer *layer, const Changes *changes, const Repositories *repositories,
                    int view, Error *err) MUST_CHECK;

// For a stopped jail: removes the changes from the layer directly, which works on a full disk and
// on unreadable files. It cannot restore a file in a folder that the jail has deleted or replaced.
// Those paths are added to `rest`, for changes_discard().
int changes_drop(Layer *layer, const Changes *changes, const Repositories *repositories,
                 Strings *rest, Error *err) MUST_CHECK;
// Whether changes_drop() would leave `rest` empty.
bool changes_can_all_drop(const Changes *changes);

// For a stopped jail: deletes the whole layer. The scan may be empty. Returns -1 with errno.
int changes_drop_all(const Layer *layer, const Changes *changes, const Repositories *repositories)
    MUST_CHECK;
