// Reading a repository's refs from its files. A name is relative to git's folder, so HEAD and
// worktrees/NAME/HEAD are refs too. A value is an object id, or "ref: NAME".
#pragma once

#include "jail/base/buffer.h"
#include "jail/base/error.h"
#include "jail/stage/git/table.h"

#include <stdint.h>

typedef struct {
    Table loose, packed;
    Table all;         // a loose value wins
    Strings checkouts; // as git_checkout_of() names them; those whose folder is there
    int64_t newest;    // the latest ctime among the files
} Refs;

// `folder` is the git folder on the host or in a layer, or -1 for none. Like git, it skips files
// and lines whose name is not a valid ref name.
int refs_read(Arena *arena, int folder, Refs *refs, Error *err) MUST_CHECK;

// Appends the text of a packed-refs without the refs that have a row in `deleted`, and with
// `added`.
void refs_filter_packed(Buffer *out, const char *packed, const Table *deleted, const Table *added);

bool ref_name_is_valid(const char *name);
bool ref_is_id(const char *value);
// The NAME of a symbolic value, else NULL. `value` may be NULL.
const char *ref_target(const char *value);
