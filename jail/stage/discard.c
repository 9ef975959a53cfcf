#include "jail/stage/discard.h"

#include "jail/base/path.h"
#include "jail/stage/bases.h"
#include "jail/stage/carry.h"
#include "jail/stage/compare.h"
#include "jail/stage/git/seen.h"
#include "jail/stage/note.h"

#include <errno.h>
#include <string.h>

// Also marks the paths that were applied and that the host has changed since. They are not the
// jail's changes, but discard replaces the layer's outdated copies too.
static void take_in_outdated(const Layer *layer, const Changes *changes) {
    for (size_t i = 0; i < changes->count; i++) {
        Change *change = changes->items[i];
        if (change->selected && !change->differs &&
            (change->base->settled || change_is_outlived_folder(change)))
            change->differs = change_is_equal(layer, change) == 0;
    }
}

static void sum_up(Repository *repository) {
    repository->is_listed = repository->selected && repository->differs;
    repository->outcome = repository->selected ? OUTCOME_DONE : OUTCOME_NONE;
    for (size_t i = 0; repository->selected && i < repository->files.count; i++) {
        const Change *change = repository->files.items[i];
        if (repository_holds(repository, change) && change->outcome == OUTCOME_FAILED) {
            repository->outcome = OUTCOME_FAILED;
            repository->error = change->error;
        }
    }
}

// packed-refs is discarded last. After `git gc` it alone holds the jail's branches, and their loose
// files are whiteouts. If a discard removed it first and was then killed, apply would delete those
// branches on the host.
static bool goes_last(const Change *change) {
    return change->part == GIT_REFS && strcmp(path_name(change->path), "packed-refs") == 0;
}

int changes_discard(Layer *layer, const Changes *changes, const Repositories *repositories,
                    int view, Error *err) {
    Carry carry = {layer, changes, {layer->host, view, false, -1}, false, false};
    take_in_outdated(layer, changes);
    if (carry_begin(&carry, err) < 0)
        return -1;
    for (int last = 0; last <= 1; last++) {
        Changes some = {0};
        for (size_t i = 0; i < changes->count; i++)
            if (goes_last(changes->items[i]) == last)
                ARENA_PUSH(layer->arena, some.items, some.count, changes->items[i]);
        carry_paths(&carry, &some);
    }
    for (size_t i = 0; i < repositories->count; i++) {
        sum_up(repositories->items[i]);
        if (repositories->items[i]->outcome == OUTCOME_DONE)
            seen_restart(layer, repositories->items[i]);
    }
    return carry_end(&carry, err);
}

static bool is_outermost(const Change *change) {
    return change->selected && !(change->parent && change->parent->selected);
}

// Inside an opaque folder, removing the layer's entry would not bring back the host's file.
static bool can_drop(const Change *change) {
    return !change->host.mode || !(change->parent && change->parent->hides);
}

bool changes_can_all_drop(const Changes *changes) {
    for (size_t i = 0; i < changes->count; i++)
        if (is_outermost(changes->items[i]) && !can_drop(changes->items[i]))
            return false;
    return true;
}

// Clears `shared`, since a `shared` path that the layer lacks would count as deleted. Returns
// whether any was set.
static bool clear_shared(const Changes *dropped) {
    bool any = false;
    for (size_t i = 0; i < dropped->count; i++) {
        any |= dropped->items[i]->base->shared;
        dropped->items[i]->base->shared = false;
    }
    return any;
}

static void drop(Layer *layer, const Changes *dropped) {
    const char *error = layer_drop(layer, dropped->items[0]->path) < 0
                            ? arena_strdup(layer->arena, strerror(errno))
                            : NULL;
    for (size_t i = 0; i < dropped->count; i++) {
        Change *change = dropped->items[i];
        if (change->differs)
            change->outcome = error ? OUTCOME_FAILED : OUTCOME_DONE;
        change->error = error;
        if (!error)
            change->base = NULL;
    }
}

int changes_drop(Layer *layer, const Changes *changes, const Repositories *repositories,
                 Strings *rest, Error *err) {
    Changes tops = {0};
    bool any_shared = false;
    for (size_t i = 0; i < changes->count; i++) {
        Change *change = changes->items[i];
        if (is_outermost(change) && can_drop(change)) {
            Changes dropped = changes_below(changes, change->path);
            any_shared |= clear_shared(&dropped);
            ARENA_PUSH(layer->arena, tops.items, tops.count, change);
        } else if (is_outermost(change)) {
            strings_add(layer->arena, rest, change->path);
        }
    }
    if (any_shared && bases_save(layer, err) < 0)
        return -1;
    // In reverse order, so that "refs" is removed before "packed-refs"; see goes_last().
    for (size_t i = tops.count; i-- > 0;) {
        Changes dropped = changes_below(changes, tops.items[i]->path);
        drop(layer, &dropped);
    }
    for (size_t i = 0; i < repositories->count; i++) {
        sum_up(repositories->items[i]);
        if (repositories->items[i]->outcome == OUTCOME_DONE && !rest->count)
            seen_forget(layer, repositories->items[i]);
    }
    layer_keep_bases(layer, changes);
    // Ignore a failure, such as a disk that is still full: leftover Bases of dropped paths do no
    // harm.
    Error ignored;
    (void)!bases_save(layer, &ignored);
    return 0;
}

int changes_drop_all(const Layer *layer, const Changes *changes, const Repositories *repositories) {
    if (layer_drop_all(layer) < 0)
        return -1;
    for (size_t i = 0; i < changes->count; i++) {
        changes->items[i]->error = NULL;
        if (changes->items[i]->differs)
            changes->items[i]->outcome = OUTCOME_DONE;
    }
    for (size_t i = 0; i < repositories->count; i++)
        sum_up(repositories->items[i]);
    return 0;
}
