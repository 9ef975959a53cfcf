// The host's ids that a caller can give to an image's jail, beyond the caller's own.
#pragma once

#include "jail/base/error.h"

#include <sys/types.h>

enum { ID_RANGE_SIZE = 65536 };
// Root's range lies above those that useradd and systemd hand out.
enum { ID_RANGE_FOR_ROOT = 2000000000 };

typedef struct {
    uid_t uid; // the first of ID_RANGE_SIZE
    gid_t gid;
    const char *why_none; // NULL if there is a range; else a static text with the cause and its fix
} IdRange;

// For root its fixed range, and for anyone else the first in /etc/subuid and /etc/subgid that is
// large enough. `first_error` is as in error_keep_first().
IdRange id_range_find(bool for_root, Error *first_error);

// Whether this user namespace has `count` user ids from `uid` on, and as many groups from `gid`.
bool id_range_is_mapped(uid_t uid, gid_t gid, unsigned count, Error *first_error);

// The path of newuidmap or newgidmap, or NULL if it is not installed.
const char *id_range_helper(bool for_groups);
