// Changes as a patch in git's format.
#pragma once

#include "jail/base/buffer.h"
#include "jail/stage/changes.h"

typedef struct {
    const Layer *layer;
    Buffer out;
    // If not -1, `out` is written to it whenever it grows large.
    int fd;
    bool coloured;
    // For a terminal: no control character of the jail's, and no binary data.
    bool for_terminal;
    bool utf8_only; // other text goes as binary data
    bool count_only;
    bool commented; // each line starts with "# ", which `git apply` passes over
} Patch;

typedef struct {
    size_t insertions, deletions;
    bool binary;
} PatchCounts;

int patch_add(Patch *patch, const Change *change, PatchCounts *counts, Error *err) MUST_CHECK;
int patch_flush(Patch *patch, Error *err) MUST_CHECK;

// Appends `prefix` and `path`, in quotes if git would.
void patch_add_path(Buffer *out, const char *prefix, const char *path);
// Only the remark on a mode that git cannot show: for a new folder, which goes with its contents.
void patch_add_mode(Patch *patch, const Change *change);
