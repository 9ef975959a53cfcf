#include "jail/stage/boot.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/bases.h"
#include "jail/stage/git/index.h"
#include "jail/stage/git/seen.h"
#include "jail/stage/note.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static bool may_have_needless(const Layer *layer) {
    for (size_t i = 0; i < layer->bases->n_items; i++) {
        const Stockade__Base *base = layer->bases->items[i];
        if (base->settled || base->shared || strcmp(path_name(base->path), "index") == 0)
            return true;
    }
    return false;
}

static int make_whiteout(const Layer *layer, const char *path) {
    AUTO_CLOSE int folder = stage_open_parent(layer->upper, path);
    return folder < 0 || (mknodat(folder, path_name(path), S_IFCHR, 0) < 0 && errno != EEXIST) ? -1
                                                                                               : 0;
}

// Gives a whiteout to each deletion that only the bases know of, so that the next overlay knows it
// too. That is stored before anything is pruned, which would read as deleted while it is shared.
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

// Even `git status` rewrites the index. Kept, it would not fit the commits that the host makes.
static bool is_refreshed_index(const Layer *layer, const Change *change) {
    const Repository *repository = change->repository;
    AUTO_BUFFER Buffer seen = {0};
    AUTO_BUFFER Buffer staged = {0};
    AUTO_CLOSE int host = stage_open(layer->host, repository->path, O_PATH | O_DIRECTORY);
    JailRefs jail;
    Error ignored;
    return change->part == GIT_INDEX && seen_read(layer, repository, &jail, &ignored) == 0 &&
           seen_file(jail.seen, repository_inner_path(repository, change), &seen) &&
           git_read_file(layer->upper, change->path, &staged, NULL) > 0 &&
           index_is_same(&seen, &staged, git_uses_sha256(host));
}

// A repository's files leave the layer together: a new commit may need the objects of an old one.
static void judge_as_one(const Layer *layer, const Repository *repository) {
    const Changes *files = &repository->files;
    bool has_work = repository->differs && repository->kind != REPOSITORY_MERGED;
    for (size_t i = 0; !has_work && i < files->count; i++) {
        const Change *change = files->items[i];
        has_work = repository_holds(repository, change) && change->differs &&
                   change->part != GIT_SCRATCH && !is_refreshed_index(layer, change);
    }
    for (size_t i = 0; i < files->count; i++)
        if (repository_holds(repository, files->items[i]))
            files->items[i]->differs = has_work;
}

// One would count as a change, and so keep its folder in the layer.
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

// Below a folder that hides the host's, a missing entry would read as a deletion.
static int prune(Layer *layer, Error *err) {
    Changes changes;
    if (changes_scan(layer, NULL, &changes, err) < 0 || record_deletions(layer, &changes, err) < 0)
        return -1;
    Repositories repositories = repositories_find(layer, &changes);
    for (size_t i = 0; i < repositories.count; i++)
        judge_as_one(layer, repositories.items[i]);
    for (size_t i = 0; i < changes.count; i++)
        changes.items[i]->has_changes = false;
    for (size_t i = changes.count; i-- > 0;) {
        const Change *change = changes.items[i];
        if (change->parent && (change->differs || change->has_changes))
            change->parent->has_changes = true;
    }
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
    if (changes_skim(layer, SIZE_MAX, &changes, err) < 0)
        return -1;
    if (!changes.count) {
        layer_keep_bases(layer, &changes);
        layer->bases->damaged = false;
    }
    Repositories repositories = repositories_find(layer, &changes);
    seen_boot(layer, &repositories);
    layer->bases->n_unlinked = 0;
    layer->bases->booted_at = layer->bases->noted_at = stage_now();
    // What the host changes from here on, when the jail may have seen it, must get a later ctime.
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
    // If the layer cannot be read, the old boot time stays, which errs to conflicts.
    Error unreadable;
    if (layer_note(layer, false, &unreadable) == 0 && drop_drafts(layer, &unreadable) == 0 &&
        (!may_have_needless(layer) || prune(layer, &unreadable) == 0))
        (void)!refresh(layer, &unreadable);
    return bases_save(layer, err);
}
