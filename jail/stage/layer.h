// The layer of a named jail's staged mount: overlayfs' "upper" and "work" folders, and the file
// "bases", which tells the jail's changes from the host's. Nothing is recorded of a path until the
// jail changes it, so the cost follows the change and not the size of the folder.
#pragma once

#include "jail/base/error.h"
#include "jail/base/memory.h"

#include "stage.pb-c.h"

enum { BASES_FORMAT_VERSION = 1 };

typedef struct {
    Arena *arena;
    int folder; // locked
    int upper, host;
    Stockade__Bases *bases;
    size_t sorted;    // how many of its items were read from the file
    int64_t noted_at; // each path that was in the layer then has a Base; the file's mtime
} Layer;

#define LAYER_NONE ((Layer){.folder = -1, .upper = -1, .host = -1})

// Opens and locks a layer. `source` NULL takes the host's folder from the layer. Fails with the
// code ENOENT if the layer was never mounted, and without `wait`, with EAGAIN if it is locked.
int layer_open(Arena *arena, const char *folder, const char *source, bool wait, Layer *layer,
               Error *err) MUST_CHECK;
void layer_close(Layer *layer);
#define AUTO_LAYER CLEANUP(layer_close)

// The Base that was stored for a path, or NULL.
Stockade__Base *layer_base(const Layer *layer, const char *path);
// The stored Bases of all that lies below a folder. "" is the top.
Stockade__Base **layer_bases_below(const Layer *layer, const char *folder, size_t *count);
// Adds a Base for a path that has none.
void layer_add_base(Layer *layer, Stockade__Base *base);
// Replaces the file atomically.
int layer_save(Layer *layer, Error *err) MUST_CHECK;
// Stores `noted_at` alone.
int layer_save_time(const Layer *layer, Error *err) MUST_CHECK;

// Removes a path and all in it from a layer that is not mounted, at one stroke. None of their
// stored Bases may be `shared`. "" is everything, and the bases too.
int layer_drop(const Layer *layer, const char *path) MUST_CHECK;

#define SECOND INT64_C(1000000000)
int64_t stage_now(void);
// Whether either side's file system keeps only whole seconds.
bool layer_has_coarse_times(const Layer *layer);
// File times lag the clock by a tick, or by up to a second. This waits until any change shows as
// later than `time`.
void layer_wait_past(const Layer *layer, int64_t time);
