// Handing a tree of files from root to the jail's host id, and back.
#pragma once

#include <sys/types.h>

// Gives `to` what `from` owns at and below `folder`, and `group`, unless it is -1, what has the
// jail's group. No jail may be using the folder, or it could move or unlink what is being judged.
// It goes on past a failure, and returns -1 with the first errno.
int owners_change(int folder, uid_t from, uid_t to, gid_t group);
