#include "jail/stage/note.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

// Once both sides have deleted a path, what the host makes there is its own. Returns whether a Base
// has changed.
static bool unshare_deleted(const Layer *layer, const Change *change) {
    if (change->staged.mode || change->host.mode)
        return false;
    size_t count = 0;
    Stockade__Base **below = layer_bases_below(layer, change->path, &count);
    bool any = change->base->shared;
    change->base->shared = false;
    for (size_t i = 0; i < count; i++) {
        any |= below[i]->shared;
        below[i]->shared = false;
    }
    return any;
}

int layer_note(Layer *layer, Error *err) {
    int64_t began = stage_now();
    Changes changes;
    if (changes_skim(layer, &changes, err) < 0)
        return -1;
    bool any_new = false, any_unshared = false, hides_folder = false;
    for (size_t i = 0; i < changes.count; i++) {
        Change *change = changes.items[i];
        bool covers = change->hides && S_ISDIR(change->host.mode);
        if (change->is_new)
            layer_add_base(layer, change->base);
        any_new |= change->is_new;
        any_unshared |= unshare_deleted(layer, change);
        hides_folder |= change->is_new && covers;
    }
    // What lies in a deleted folder is judged by time alone, and with whole seconds a second
    // edit can leave a ctime as it was.
    if (hides_folder || (any_new && layer_has_coarse_times(layer)))
        layer_wait_past(layer, began);
    layer->noted_at = began;
    return any_new || any_unshared ? layer_save(layer, err) : layer_save_time(layer, err);
}

void layer_keep_bases(Layer *layer, const Changes *changes) {
    layer->bases->items = NULL;
    layer->bases->n_items = 0;
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i]->base)
            layer_add_base(layer, changes->items[i]->base);
    layer->sorted = layer->bases->n_items; // as a scan is
}

static bool has_carried(const Layer *layer) {
    for (size_t i = 0; i < layer->bases->n_items; i++)
        if (layer->bases->items[i]->settled || layer->bases->items[i]->shared)
            return true;
    return false;
}

static int make_whiteout(const Layer *layer, const char *path) {
    AUTO_CLOSE int folder =
        stage_open(layer->upper, path_parent(layer->arena, path), O_PATH | O_DIRECTORY);
    return folder < 0 || (mknodat(folder, path_name(path), S_IFCHR, 0) < 0 && errno != EEXIST) ? -1
                                                                                               : 0;
}

// Gives a whiteout to each deletion that only the bases know of, so that the next overlay knows it
// too. That is stored before anything is pruned, which would read as deleted while it is shared.
static int record_deletions(Layer *layer, const Changes *changes, Error *err) {
    for (size_t i = 0; i < changes->count; i++) {
        const Change *change = changes->items[i];
        bool deleted =
            change->differs && !change->staged.mode && !(change->parent && change->parent->hides);
        bool unrecorded = deleted && make_whiteout(layer, change->path) < 0;
        PROTO_SET(change->base, shared, unrecorded);
    }
    layer_keep_bases(layer, changes);
    return layer_save(layer, err);
}

// Below a folder that hides the host's, a missing entry would read as a deletion.
static int prune(Layer *layer, Error *err) {
    Changes changes;
    if (changes_scan(layer, NULL, &changes, err) < 0 || record_deletions(layer, &changes, err) < 0)
        return -1;
    for (size_t i = 0; i < changes.count; i++) {
        Change *change = changes.items[i];
        const Change *parent = change->parent;
        bool needless = !change->differs && !change->has_changes && !(parent && parent->hides);
        if ((parent && !parent->base) || (needless && layer_drop(layer, change->path) == 0))
            change->base = NULL;
    }
    layer_keep_bases(layer, &changes);
    return 0;
}

// The jail is about to see the host's folders afresh, and an empty layer has nothing to remember.
static int refresh(Layer *layer, Error *err) {
    Changes changes;
    if (changes_skim(layer, &changes, err) < 0)
        return -1;
    if (!changes.count)
        layer_keep_bases(layer, &changes);
    layer->bases->booted_at = layer->noted_at = stage_now();
    // What the host changes from here on, when the jail may have seen it, must get a later ctime.
    layer_wait_past(layer, layer->noted_at);
    for (size_t i = 0; i < changes.count; i++) {
        const Change *change = changes.items[i];
        if (!S_ISDIR(change->host.mode) || change->hides)
            continue;
        PROTO_SET(change->base, since, layer->noted_at);
        PROTO_SET(change->base, host_inode, change->host.inode);
    }
    return 0;
}

int layer_boot(Layer *layer, Error *err) {
    // If the jail has made its layer unreadable, the old boot time stays, which errs to conflicts.
    Error unreadable;
    if (layer_save(layer, err) < 0)
        return -1;
    if (layer_note(layer, &unreadable) < 0 || (has_carried(layer) && prune(layer, &unreadable) < 0))
        return 0;
    (void)!refresh(layer, &unreadable);
    return layer_save(layer, err);
}
