// What a repository needs as its jail starts again, while the layer is not mounted.
#pragma once

#include "jail/stage/git/repository.h"

// Sets `differs` on those of its files that have to stay in the layer, and clears it on the others.
// They mostly stay or go together, because a new commit may need the objects of an old one.
void repository_choose_files(const Layer *layer, const Repository *repository);

// If the jail has an index of its own, gives it its own HEAD and branch too, as it last saw them.
// With the host's newer commit under that index, the jail's next commit would undo the host's.
void repository_pin_head(const Layer *layer, const Repository *repository);
