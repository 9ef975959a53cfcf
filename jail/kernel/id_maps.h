// Writing the id maps of a new user namespace.
#pragma once

#include "jail/plan/identity.h"

// Writes a jail's maps for `child`, or for the caller if that is 0, which takes MAPPER_SELF.
int id_maps_write(const Identity *ids, pid_t child, Error *err) MUST_CHECK;

// The maps of a range for owner_run(). They have two more ids, far above the jail's: the place in
// the range that the jail's own user leaves unused, and a caller who is root.
int id_maps_write_for_owner(const Identity *ids, pid_t child, Error *err) MUST_CHECK;

// /proc/PID with O_PATH, or /proc/self for 0. Returns -1 with errno.
int id_maps_open_process(pid_t pid) MUST_CHECK;
