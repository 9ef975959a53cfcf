// What the files in a git repository's own folder, such as .git, are for.
#pragma once

#include "jail/base/buffer.h"
#include "jail/base/memory.h"

#include <stdint.h>

// Where apply prepares what it writes to a repository.
#define GIT_DRAFTS "stockade-drafts"
#define GIT_STASH "refs/stash"
#define GIT_STASH_LOG "logs/refs/stash"

typedef enum {
    // These are carried one by one, as any file of the project is.
    GIT_PLAIN, // hooks, config, and whatever is not known here
    GIT_CACHE, // such as Git LFS' files, which nobody needs to review
    // These arrive together or not at all.
    GIT_OBJECTS,
    GIT_REFS, // with HEAD and the reflogs
    GIT_INDEX,
    GIT_STATE,   // of a merge or rebase that is under way, of a worktree, or of a shallow clone
    GIT_SCRATCH, // locks, and files that git regenerates; never copied
} GitPart;

// `path` is relative to git's folder.
GitPart git_part(const char *path);
static inline bool git_part_is_core(GitPart part) {
    return part >= GIT_OBJECTS;
}

// A checkout is a HEAD with its own index. Its name is "" for the main one, or "worktrees/NAME".
// Returns the name of the checkout that `path` belongs to.
const char *git_checkout_of(Arena *arena, const char *path);
size_t git_checkout_length(const char *path);

bool git_is_repository(int folder);
// Whether the repository in `folder` names its objects by SHA-256.
bool git_uses_sha256(int folder);

// Replaces `out` with a regular file below `folder`, following no symlink. `folder` may be -1, and
// `ctime` NULL. Returns 1, or 0 if there is no such file, or -1 with errno.
int git_read_file(int folder, const char *path, Buffer *out, int64_t *ctime) MUST_CHECK;
