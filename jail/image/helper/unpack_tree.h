// The tree that an image's layers are written into, one over the other.
//
// Every system call here names one component in an open folder and follows no symlink. The tree
// resolves symlinks itself, with its top as "/", so no path leads outside even without the chroot.
#pragma once

#include "jail/base/error.h"
#include "jail/image/helper/unpack_marks.h"

#include <limits.h>
#include <time.h>

enum { TREE_MAX_DEPTH = 128 };
#define TREE_SIZE_VARIABLE "STOCKADE_IMAGE_MAX_SIZE"
#define TREE_ENTRIES_VARIABLE "STOCKADE_IMAGE_MAX_ENTRIES"

// One open folder on the way from the top to the current one.
typedef struct {
    int fd;
    uint64_t key;          // for Marks
    struct timespec mtime; // the time that it has to keep
    bool changed;          // so `mtime` must be put back on leaving
    bool is_new;           // all that it holds is from the present layer
    char name[NAME_MAX + 1];
} Level;

typedef struct {
    bool one_id; // no chown, and the one owner can always read and remove everything
    uint64_t max_bytes, max_entries;
} TreeOptions;

typedef struct {
    uint64_t bytes, files; // the size of the regular files, and the number of names of any kind
} TreeSize;

typedef struct {
    TreeOptions options;
    TreeSize size;
    uint64_t seen_bytes, seen_entries; // in all layers, with what was removed again
    // An archive lists a folder's entries together, so most of these serve the next entry too.
    Level levels[TREE_MAX_DEPTH + 1];
    size_t depth;
    Marks written; // by the present layer, outside its new folders: whiteouts spare these
    Marks devices; // that were left out, so that hard links to them can be too
} Tree;

typedef enum {
    WALK_CREATE,   // makes the folders that are missing
    WALK_FIND,     // changes nothing
    WALK_WHITEOUT, // as WALK_FIND, but follows no symlink of the present layer
} Walk;

// Takes `top`, an empty folder that is open for reading. The umask must be 0.
int tree_open(Tree *tree, int top, TreeOptions options, uint64_t random, Error *err) MUST_CHECK;
// Call it after each layer: what has been written is from then on open to whiteouts.
int tree_end_layer(Tree *tree, Error *err) MUST_CHECK;
void tree_close(Tree *tree);

// Counts an entry of `bytes` towards the caps.
int tree_count(Tree *tree, uint64_t bytes, Error *err) MUST_CHECK;
int tree_fail_too_large(const Tree *tree, Error *err) MUST_CHECK;

// Makes `path` the current folder. Returns 1, or 0 if there is no such folder, or -1.
int tree_walk(Tree *tree, const char *path, Walk walk, Error *err) MUST_CHECK;
static inline Level *tree_here(Tree *tree) {
    return &tree->levels[tree->depth];
}

// The rest work on one name in the current folder.

// Notes that the caller has created `name`, which is not a folder.
void tree_added(Tree *tree, const char *name, uint64_t bytes);
// Makes `name` the current folder, replacing anything else of that name. Returns 1 if it has been
// made, 0 if it was there, or -1.
int tree_add_folder(Tree *tree, const char *name, Error *err) MUST_CHECK;
// Removes `name`, if it is there, with all that is in it.
int tree_remove(Tree *tree, const char *name, Error *err) MUST_CHECK;
// The same, but only what the layers below have put there.
int tree_whiteout(Tree *tree, const char *name, Error *err) MUST_CHECK;
// The same for all that is in the folder `name`, or with "" in the current folder.
int tree_opaque(Tree *tree, const char *name, Error *err) MUST_CHECK;

// Removes the current folder's "user." attributes.
int tree_clear_xattrs(Tree *tree, Error *err) MUST_CHECK;
