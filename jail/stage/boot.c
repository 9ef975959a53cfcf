#include "jail/stage/boot.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/bases.h"
#include "jail/stage/git/restart.h"
#include "jail/stage/git/seen.h"
#include "jail/stage/note.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static bool may_have_needless(const Layer *layer) {
    for (size_t i = 0; i < layer->bases->n_items; i++) {
        const Stockade__Base *base = layer->bases->items[i];
        if (base->settled || base->shared || git_part(path_name(base->path)) == GIT_INDEX ||
            strcmp(path_name(base->path), "packed-refs") == 0)
            return true;
    }
    return false;
}

static int make_whiteout(const Layer *layer, const char *path) {
    AUTO_CLOSE int folder = stage_open_parent(layer->upper, path);
    return folder < 0 || (mknodat(folder, path_name(path), S_IFCHR, 0) < 0 && errno != EEXIST) ? -1
                                                                                               : 0;
}

// Creates a whiteout for each deletion that is recorded only by a `shared` Base, so that the next
// overlay shows it too, and clears `shared` on all other paths. This must be saved before anything
// is pruned, because a `shared` path that the layer lacks counts as deleted.
static int record_deletions(Layer *layer, const Changes *changes, Error *err) {
    for (size_t i = 0; i < changes->count; i++) {
        const Change *change = changes->items[i];
        if (change->unreadable)
            continue;
        bool deleted =
            change->differs && !change->staged.mode && !(change->parent && change->parent->hides);
        bool unrecorded = deleted && make_whiteout(layer, change->path) < 0;
        PROTO_SET(change->base, shared, unrecorded);
    }
    layer_keep_bases(layer, changes);
    return bases_save(layer, err);
}

// Removes the drafts that a killed discard left in the layer. Each would count as a change, and
// keep its folder from being pruned.
static int drop_drafts(Layer *layer, Error *err) {
    Changes changes;
    if (!layer->bases->discard_interrupted)
        return 0;
    if (changes_scan(layer, NULL, &changes, err) < 0)
        return -1;
    for (size_t i = 0; i < changes.count; i++)
        if (strcmp(path_name(changes.items[i]->path), DRAFT) == 0 &&
            layer_drop(layer, changes.items[i]->path) < 0)
            return fail_errno(err, "cannot remove %s", changes.items[i]->path);
    layer->bases->discard_interrupted = false;
    return 0;
}

// Whether the entry can be removed from the layer. Not inside an opaque folder, where a missing
// entry means a deletion.
static bool is_needless(const Change *change) {
    return change && !change->differs && !change->has_changes &&
           !(change->parent && change->parent->hides);
}

static int prune(Layer *layer, Error *err) {
    Changes changes;
    if (changes_scan(layer, NULL, &changes, err) < 0 || record_deletions(layer, &changes, err) < 0)
        return -1;
    Repositories repositories = repositories_find(layer, &changes);
    for (size_t i = 0; i < repositories.count; i++)
        repository_choose_files(layer, repositories.items[i]);
    for (size_t i = 0; i < changes.count; i++)
        changes.items[i]->has_changes = false;
    for (size_t i = changes.count; i-- > 0;) {
        const Change *change = changes.items[i];
        if (change->parent && (change->differs || change->has_changes))
            change->parent->has_changes = true;
    }
    // In reverse order, so that a repository's "refs" is removed before its "packed-refs". The
    // other way round, the whiteouts that `git gc` left in "refs" would look like deleted branches.
    const Repository *stuck = NULL;
    for (size_t i = changes.count; i-- > 0;) {
        const Change *change = changes.items[i];
        if (!is_needless(change) || is_needless(change->parent) ||
            (stuck && change->repository == stuck))
            continue;
        Changes dropped = changes_below(&changes, change->path);
        if (layer_drop(layer, change->path) < 0) {
            stuck = change->repository;
            continue;
        }
        for (size_t j = 0; j < dropped.count; j++)
            dropped.items[j]->base = NULL;
    }
    layer_keep_bases(layer, &changes);
    return 0;
}

// Resets the boot time and the folders' Bases, since the jail is about to see the host's current
// files. If the layer is empty, all Bases are dropped.
static int refresh(Layer *layer, Error *err) {
    Changes changes;
    if (changes_skim(layer, SIZE_MAX, &changes, err) < 0)
        return -1;
    if (!changes.count) {
        layer_keep_bases(layer, &changes);
        layer->bases->damaged = false;
    }
    Repositories repositories = repositories_find(layer, &changes);
    for (size_t i = 0; i < repositories.count; i++)
        repository_pin_head(layer, repositories.items[i]);
    seen_boot(layer, &repositories);
    layer->bases->n_unlinked = 0;
    layer->bases->booted_at = layer->bases->noted_at = stage_now();
    // Wait for the file system's clock, so that any later change on the host gets a ctime after
    // `booted_at`.
    layer_wait_past(layer, layer->bases->noted_at);
    for (size_t i = 0; i < changes.count; i++) {
        const Change *change = changes.items[i];
        if (!S_ISDIR(change->host.mode) || change->hides || change->unreadable)
            continue;
        PROTO_SET(change->base, since, layer->bases->noted_at);
        PROTO_SET(change->base, host_inode, change->host.inode);
    }
    return 0;
}

int layer_boot(Layer *layer, Error *err) {
    // If the layer cannot be read, keep the old boot time. That is safe: it can only cause more
    // conflicts.
    Error unreadable;
    if (layer_note(layer, false, &unreadable) == 0 && drop_drafts(layer, &unreadable) == 0 &&
        (!may_have_needless(layer) || prune(layer, &unreadable) == 0))
        (void)!refresh(layer, &unreadable);
    return bases_save(layer, err);
}
