// An exact copy of a folder that a jail has written: owners, modes, times, hard links, symlinks,
// FIFOs, sockets, holes, extended attributes, and so overlayfs' whiteouts and opaque folders.
//
// It follows no symlink and enters no other mount, and takes any depth with four descriptors. The
// caller must have the power to ignore the files' modes and to give files to their owners.
#pragma once

#include "jail/store/powers.h"

#include <stdint.h>

typedef struct {
    uint64_t files; // of every type
    uint64_t bytes; // that the originals take on disk
} CopyTotals;

typedef struct {
    int from, to; // folders; no jail may be able to reach `to`
    const char *name, *new_name;
    // An empty folder on the file system of `to`, in which files wait for their other hard links.
    // Some may be left there.
    int links;
    // Whether to leave an entry out. `depth` is 1 for those directly in the folder. May be NULL.
    bool (*skips)(const char *name, size_t depth);
    CopyTotals *totals; // added to
    int64_t began;      // in nanoseconds since the epoch; a later ctime means a change
    IdSpan handed_back; // a file with one of these ids gets its folder's id instead
} TreeCopy;

// Copies the folder `name` in `from` to `new_name` in `to`. The code is EAGAIN if the original
// has changed since `began`. After a failure, a part of the copy is left.
int tree_copy(const TreeCopy *copy, Error *err) MUST_CHECK;
