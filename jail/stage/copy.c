// Keeping a layer's records true in a copy of it.
#include "jail/stage/copy.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/bases.h"
#include "jail/stage/note.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>

bool layer_copy_skips(const char *name) {
    return strcmp(name, "work") == 0 || strcmp(name, "reserve") == 0 ||
           strcmp(name, "dropped") == 0;
}

// All but the host's side. Returns 1, or 0 if the layer has no "upper" and so counts as empty.
static int open_records(Arena *arena, int folder, Layer *layer, Error *err) {
    layer->arena = arena;
    if ((layer->folder = fcntl(folder, F_DUPFD_CLOEXEC, 0)) < 0 ||
        (layer->upper = stage_open(folder, "upper", O_PATH | O_DIRECTORY)) < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "cannot open a layer");
    return bases_read(layer, false, err) < 0 ? -1 : 1;
}

void layer_before_copy(int folder) {
    AUTO_ARENA Arena arena = {0};
    AUTO_LAYER Layer layer = LAYER_NONE;
    Error ignored;
    if (open_records(&arena, folder, &layer, &ignored) <= 0 || !layer.bases->source)
        return;
    layer.host =
        fd_open_resolved(AT_FDCWD, layer.bases->source, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (layer.host >= 0)
        (void)!layer_note_midway(&layer, &ignored);
}

// 0 if the path cannot be read.
static int64_t ctime_at(int upper, const char *path) {
    Node node;
    AUTO_CLOSE int parent = stage_open_parent(upper, path);
    return node_read(parent, path_name(path), true, &node) < 0 ? 0 : node.ctime;
}

int layer_after_copy(int original, int copy, Error *err) {
    AUTO_ARENA Arena arena = {0};
    AUTO_LAYER Layer layer = LAYER_NONE;
    int found = open_records(&arena, copy, &layer, err);
    if (found <= 0)
        return found;
    AUTO_CLOSE int upper = stage_open(original, "upper", O_PATH | O_DIRECTORY);
    if (upper < 0)
        return fail_errno(err, "cannot open a layer");
    Stockade__Bases *bases = layer.bases;
    // Only the original's ctimes could show that a file without a checksum was cut short.
    if (!layer.checksum) {
        layer_keep_bases(&layer, &(Changes){0});
        bases->booted_at = bases->noted_at = 0;
        bases->damaged = true;
    }
    // A path that the jail has changed since it was settled keeps the old time, which fits no file.
    for (size_t i = 0; i < bases->n_items; i++) {
        Stockade__Base *base = bases->items[i];
        if (!base->settled || !base->staged_ctime ||
            ctime_at(upper, base->path) != base->staged_ctime)
            continue;
        int64_t copied = ctime_at(layer.upper, base->path);
        base->staged_ctime = copied ? copied : base->staged_ctime;
    }
    bases->copied_at = stage_now();
    if (bases_save(&layer, err) < 0)
        return -1;
    // The jail's next write must not leave a ctime that was just recorded.
    layer_wait_past(&layer, bases->copied_at);
    return 0;
}
