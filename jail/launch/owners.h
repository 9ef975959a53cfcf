// Handing a tree of files from root to the jail's host id, and back.
#pragma once

#include <sys/types.h>

// Chowns to `to` every file at or below `folder` that `from` owns. Those that have the jail's group
// get `group` too, unless that is -1. No jail may be using the folder, or it could move or unlink a
// file between the check and the chown. Continues after a failure, and then returns -1 with the
// first errno.
int owners_change(int folder, uid_t from, uid_t to, gid_t group);
