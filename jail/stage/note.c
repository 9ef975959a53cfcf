#include "jail/stage/note.h"

#include "jail/stage/bases.h"
#include "jail/stage/git/seen.h"
#include "jail/stage/journal.h"

#include <errno.h>

enum { MOST_QUICK_PATHS = 64 };

// Clears `shared` on a path that both sides have deleted. Otherwise a file that the host later
// creates there would count as deleted by the jail. Returns whether a Base has changed.
static bool unshare_deleted(const Layer *layer, const Change *change) {
    if (change->staged.mode || change->host.mode || change->unreadable)
        return false;
    size_t count = 0;
    Stockade__Base **below = bases_below(layer, change->path, &count);
    bool any = change->base->shared;
    change->base->shared = false;
    for (size_t i = 0; i < count; i++) {
        any |= below[i]->shared;
        below[i]->shared = false;
    }
    return any;
}

static int note_repositories(const Layer *layer, const Changes *changes, bool quick, Error *err) {
    Repositories repositories = repositories_find(layer, changes);
    for (size_t i = 0; i < repositories.count; i++) {
        const Repository *repository = repositories.items[i];
        if (repository->kind == REPOSITORY_NEW || seen_exists(layer, repository))
            continue;
        if (quick)
            return fail(err, EAGAIN, "a repository is not recorded yet");
        JailRefs jail;
        Error ignored; // on failure, apply retries and reports it
        (void)!seen_read(layer, repository, &jail, &ignored);
    }
    return 0;
}

static int note(Layer *layer, bool quick, int64_t noted_at, Error *err) {
    Changes changes;
    if (quick && journal_exists(layer))
        return fail(err, EAGAIN, "an apply or discard was cut short");
    if (journal_replay(layer, err) < 0 ||
        changes_skim(layer, quick ? MOST_QUICK_PATHS : SIZE_MAX, &changes, err) < 0 ||
        note_repositories(layer, &changes, quick, err) < 0)
        return -1;
    bool any_changed = false;
    for (size_t i = 0; i < changes.count; i++) {
        Change *change = changes.items[i];
        if (change->is_new && !bases_find(layer, change->path))
            bases_add(layer, change->base);
        any_changed |= change->is_new;
        any_changed |= unshare_deleted(layer, change);
    }
    layer->bases->noted_at = noted_at;
    if ((any_changed ? bases_save(layer, err) : bases_save_time(layer, err)) < 0)
        return -1;
    layer->expects_bases_until = 0;
    return 0;
}

int layer_note(Layer *layer, bool quick, Error *err) {
    return note(layer, quick, stage_now(), err);
}

int layer_note_midway(Layer *layer, Error *err) {
    return note(layer, false, layer->bases->noted_at, err);
}

void layer_keep_bases(Layer *layer, const Changes *changes) {
    Stockade__Base **kept = NULL;
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        const Change *change = changes->items[i];
        if (!change->base)
            continue;
        ARENA_PUSH(layer->arena, kept, count, change->base);
        size_t unseen = 0;
        Stockade__Base **below =
            change->unreadable ? bases_below(layer, change->path, &unseen) : NULL;
        for (size_t j = 0; j < unseen; j++)
            ARENA_PUSH(layer->arena, kept, count, below[j]);
    }
    layer->bases->items = kept;
    layer->sorted = layer->bases->n_items = count; // a scan is already sorted
}
