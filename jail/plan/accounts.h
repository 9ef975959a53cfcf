// Looking up a user in the text of an image's /etc/passwd and /etc/group, by Docker's rules.
#pragma once

#include "jail/base/error.h"
#include "jail/base/memory.h"

#include <sys/types.h>

enum { ACCOUNTS_MAX_FILE_SIZE = 16 << 20 };

typedef struct {
    uid_t uid;
    gid_t gid;
    const char *name; // NULL for a number that has no account
    const char *home; // "/" if there is none
    gid_t *groups;    // `gid`, and unless a group was named, those that list the user
    size_t group_count;
    bool names_group;
} Account;

// `user` is USER[:GROUP], each a name or a number. A number needs no account, and then its group
// is 0. Both texts are untrusted, and are "" for a missing file. `whose` files they are,
// "jail" or "image", is for the error, whose code is ENOENT if they lack a name.
int account_find(Arena *arena, const char *whose, const char *passwd, const char *group,
                 const char *user, Account *account, Error *err) MUST_CHECK;
