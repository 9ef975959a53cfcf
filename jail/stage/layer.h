// The layer of a named jail's staged mount: overlayfs' "upper" and "work" folders, and the files
// that tell the jail's changes from the host's. Nothing is recorded of a path until the jail
// changes it, so the cost follows the change and not the size of the folder.
//
// Whoever reads or edits a layer holds its lock. That orders diff, apply, discard, the jail's
// start and its removal.
#pragma once

#include "jail/base/error.h"
#include "jail/base/memory.h"

#include "stage.pb-c.h"

typedef struct {
    Arena *arena;
    int folder; // locked
    int upper, host;
    // The rest belongs to bases.h.
    Stockade__Bases *bases;
    size_t sorted;     // how many of its items were read from the file
    uint32_t checksum; // of that file; 0 if it has none
    // A version 1 file has no checksum, so truncation can go unnoticed. Every path that entered the
    // layer before this time must have a Base; one without shows that records were lost.
    int64_t expects_bases_until;
} Layer;

#define LAYER_NONE ((Layer){.folder = -1, .upper = -1, .host = -1})

// Returns the layer's folder, locked. Without `wait`, fails with the code EAGAIN if it is in use.
int layer_lock(const char *folder, bool wait, Error *err) MUST_CHECK;

// Opens and locks the layer over the host's folder `source`. Fails with the code ENOENT if it was
// never mounted. With `quick`, fails with EAGAIN unless it is free and has few bases.
int layer_open(Arena *arena, const char *folder, const char *source, bool quick, Layer *layer,
               Error *err) MUST_CHECK;
void layer_close(Layer *layer);
#define AUTO_LAYER CLEANUP(layer_close)

// Syncs the host's file system. A change may be removed from the layer only after its copy is on
// disk.
int layer_flush_host(const Layer *layer, Error *err) MUST_CHECK;

// Atomically removes a path and its contents from a layer that is not mounted. None of their stored
// Bases may be `shared`. Returns -1 with errno.
int layer_drop(const Layer *layer, const char *path) MUST_CHECK;
// Removes all changes and all records of the layer. It needs no free space on the disk.
int layer_drop_all(const Layer *layer) MUST_CHECK;
// Call it before "upper" is made. It removes the records that a killed layer_drop_all() has left,
// because in an empty layer the `shared` ones would read as deletions.
int layer_finish_drop(const char *folder, Error *err) MUST_CHECK;

// Opens a path below `root` and follows no symlink; with O_PATH | O_NOFOLLOW it may end in one.
int stage_open(int root, const char *path, int flags) MUST_CHECK;
// Opens the folder that holds `path` in the same way, with O_PATH.
int stage_open_parent(int root, const char *path) MUST_CHECK;

#define SECOND INT64_C(1000000000)
int64_t stage_now(void);
// Waits until any new write would get a file time later than `time`. File times lag the clock by a
// tick, or on some file systems by up to a second.
void layer_wait_past(const Layer *layer, int64_t time);
