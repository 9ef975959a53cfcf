// A walk over a folder that a jail controls: it may be nested without end, and change meanwhile.
// The walk gives one entry a call, holds few descriptors, follows no symlink, and enters no mount
// unless it is told to.
#pragma once

#include "jail/base/buffer.h"

#include <stdint.h>
#include <sys/stat.h>

typedef struct {
    // The entry that tree_walk_next() has found.
    int folder;
    const char *name;
    struct statx status;
    size_t depth; // 1 for what is directly in the top folder
    bool enters;  // it is a folder; clear this to pass over what is in it

    bool enters_mounts; // set this after tree_walk_open() to walk the mounts below too

    struct TreeLevel *levels;
    size_t capacity;
    Buffer names; // of the entries of every level
    uint64_t mount;
} TreeWalk;

// Returns -1 with errno. Either way the walk needs tree_walk_close().
int tree_walk_open(TreeWalk *walk, const char *path) MUST_CHECK;
// Returns 1 for an entry, with a folder before what is in it, or 0 at the end. After -1 with errno,
// which stands for one entry or folder that cannot be read, the walk can go on.
int tree_walk_next(TreeWalk *walk) MUST_CHECK;
void tree_walk_close(TreeWalk *walk);

// What a file counts for against a disk limit: its blocks, and at least one, because inodes run out
// too.
enum { LEAST_FILE_BYTES = 4096 };
uint64_t file_disk_bytes(const struct statx *status);
uint64_t file_device(const struct statx *status);
