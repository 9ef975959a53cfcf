// Paths as text. Nothing here looks at a file system.
#pragma once

#include "jail/base/memory.h"

#include <stdbool.h>

// `path` if it is absolute, else `path` below `base`.
char *path_join(Arena *arena, const char *base, const char *path);
// An absolute path without repeated or trailing slashes, "." and "..".
char *path_normalize(Arena *arena, const char *path);
// The folder that holds a normalized path; "/" for "/".
char *path_parent(Arena *arena, const char *path);
// The last component of a normalized path.
const char *path_name(const char *path);
// For normalized paths: the rest of `path` below `folder`, "" if they are equal, else NULL.
const char *path_below(const char *folder, const char *path);
// Orders normalized paths so that everything in a folder follows it directly.
int path_compare(const char *left, const char *right);
