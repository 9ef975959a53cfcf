// The lock that orders every jail's diff, apply and discard on one folder of the host.
//
// It is flock() on the folder itself, so it also binds other users and other state folders, and
// leaves no file behind. The folders above are locked shared, so that two staged folders exclude
// each other if one lies in the other.
#pragma once

#include "jail/base/error.h"
#include "jail/base/memory.h"

// `HostLock lock = {0}` holds nothing.
typedef struct {
    int *fds;
    size_t count;
} HostLock;

// `folder` is absolute and has no symlinks. Waits for the lock, and fails with EBUSY after ten
// minutes.
int host_lock_take(Arena *arena, const char *folder, HostLock *lock, Error *err) MUST_CHECK;
void host_lock_release(HostLock *lock);
