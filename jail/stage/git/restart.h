// Prepares a repository in the layer for the jail's next start, while the layer is not mounted.
#pragma once

#include "jail/stage/git/repository.h"

// Sets `differs` on those of its files that have to stay in the layer, and clears it on the others.
// They mostly stay or go together, because a new commit may need the objects of an old one.
void repository_choose_files(const Layer *layer, const Repository *repository);

// If the layer has an index, also writes HEAD and its branch into the layer, with the values that
// the jail last saw. Otherwise the jail would see the host's newer commit with its own old index,
// and its next commit would revert the host's.
void repository_pin_head(const Layer *layer, const Repository *repository);
