// Work on the files of any of the caller's jails, whatever their owners and modes.
#pragma once

#include "jail/kernel/owner.h"

// Runs `work` in a child that dies with the caller, or for root in place. The caller sees what it
// wrote to the `size` bytes at `argument`.
int powers_run(OwnerWork *work, void *argument, size_t size, Error *err) MUST_CHECK;

// `count` user ids from `uid`, and as many group ids from `gid`.
typedef struct {
    uid_t uid;
    gid_t gid;
    unsigned count;
} IdSpan;

// The ids under which such work sees the files of a jail's other users. None without a range.
int powers_other_ids(IdSpan *others, Error *err) MUST_CHECK;
