// What `git apply` expects of a patch for a folder on the host. That depends on the repository that
// git finds from there, so this repeats git's search. It reads only the host's files.
#pragma once

#include "jail/base/memory.h"

#include <stdbool.h>

typedef struct {
    // The way from the top of the work tree to the folder: "", or a path that ends in a slash. git
    // reads a patch's paths from the top, and silently skips those outside its working folder.
    const char *prefix;
    bool uses_sha256; // git refuses binary data whose ids are not of the repository's kind
} PatchTarget;

// `folder` is a real, absolute path. Outside a repository: no prefix, and SHA-1.
PatchTarget patch_target_find(Arena *arena, const char *folder);
