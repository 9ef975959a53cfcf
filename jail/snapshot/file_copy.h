// Copying one file's contents and attributes, for tree_copy.c. All return -1 with errno.
#pragma once

#include "jail/base/macros.h"

#include <sys/stat.h>

// What earlier files have shown the file system to lack. `CopyMethods methods = {0}` is ready.
typedef struct {
    bool no_reflinks, no_copy_range;
} CopyMethods;

// Fills the empty file `to`: with a reflink if there are any, else with the data and not the holes.
int file_copy_data(CopyMethods *methods, int from, int to, const struct statx *source) MUST_CHECK;

// Gives `to` the owner, extended attributes, mode and times of `from`. Both are open files or
// folders. errno is EOVERFLOW if the owner or group has no id in this user namespace.
int file_copy_attributes(int from, int to, const struct statx *source) MUST_CHECK;
// The same for what cannot be opened, such as a symlink, by its `name` in two folders.
int file_copy_attributes_at(int from, int to, const char *name, const struct statx *source)
    MUST_CHECK;
