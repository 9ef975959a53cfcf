#include "jail/stage/apply.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/carry.h"
#include "jail/stage/git/deliver.h"
#include "jail/stage/git/transaction.h"
#include "jail/stage/git/work_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum { MOST_DELIVERIES = 5 };

// The order in which a repository's files are copied. git ignores a folder without HEAD, so writing
// HEAD last and deleting it first makes a repository appear or disappear atomically.
typedef enum {
    TURN_DELETED_HEAD,
    TURN_PROJECT, // with the project's own files
    TURN_OBJECTS,
    TURN_PACK_INDEXES,
    TURN_REFS,
    TURN_TABLE_LIST, // tables.list, which activates a reftable's new files
    TURN_REST,
    TURN_HEAD,
    TURN_COUNT,
} Turn;

static Turn turn_of(const Change *change) {
    const Repository *repository = change->repository;
    if (!repository || !repository_holds(repository, change))
        return TURN_PROJECT;
    const char *inner = repository_inner_path(repository, change), *dot = strrchr(inner, '.');
    bool is_head = strcmp(inner, "HEAD") == 0;
    if (repository->kind == REPOSITORY_DELETED)
        return is_head ? TURN_DELETED_HEAD : TURN_PROJECT;
    // Create these folders early: other files may need them, and git ignores them while empty.
    bool is_checkout =
        strcmp(inner, "worktrees") == 0 || strlen(inner) == git_checkout_length(inner);
    if (S_ISDIR(change->staged.mode) && (change->part != GIT_STATE || is_checkout))
        return TURN_PROJECT;
    if (change->part == GIT_OBJECTS)
        return dot && strcmp(dot, ".idx") == 0 ? TURN_PACK_INDEXES : TURN_OBJECTS;
    if (is_head)
        return TURN_HEAD;
    if (change->part != GIT_REFS || !change->staged.mode)
        return TURN_REST;
    return strcmp(path_name(inner), "tables.list") == 0 ? TURN_TABLE_LIST : TURN_REFS;
}

static bool has_failed(const Change *change) {
    return change->outcome == OUTCOME_CONFLICT || change->outcome == OUTCOME_FAILED;
}

// Once one file of a repository has failed, gives that outcome to the repository and to its
// remaining files, so that they are not copied.
static void check_copies(const Layer *layer, Repository *repository) {
    for (size_t i = 0; !repository->outcome && i < repository->files.count; i++) {
        const Change *change = repository->files.items[i];
        if (!repository_holds(repository, change) || !has_failed(change))
            continue;
        repository->outcome = change->outcome;
        repository->error = arena_printf(layer->arena, "%s: %s", change->path,
                                         change->error ? change->error : "the host changed it too");
    }
    for (size_t i = 0; repository->outcome && i < repository->files.count; i++) {
        Change *change = repository->files.items[i];
        if (repository_holds(repository, change) && change->selected && !change->outcome) {
            change->outcome = repository->outcome;
            change->error = repository->error;
        }
    }
}

// Copies the changes that belong to `turn`. If `only` is set, just those of that repository.
static void take_turn(const Carry *carry, const Repository *only, Turn turn) {
    AUTO_ARENA Arena arena = {0};
    const Changes *all = only ? &only->files : carry->changes;
    Changes some = {0};
    for (size_t i = 0; i < all->count; i++)
        if ((!only || all->items[i]->repository == only) && turn_of(all->items[i]) == turn)
            ARENA_PUSH(&arena, some.items, some.count, all->items[i]);
    carry_paths(carry, &some);
}

static void deliver(const Carry *carry, const Repositories *all, Repository *repository,
                    const MergeOptions *options) {
    Error err;
    for (int tries = 1; !repository->outcome; tries++) {
        if (work_tree_check(repository->merge, carry->changes, all, false, &err) == 0 &&
            merge_deliver(repository->merge, &err) == 0)
            return;
        if (err.code == EAGAIN && tries < MOST_DELIVERIES)
            merge_plan(carry->layer, repository, options);
        else
            repository_refuse(carry->layer, repository, &err);
    }
}

// Records the applied state as the base against which the jail's next changes to the repository are
// merged.
static void record_applied(const Layer *layer, Repository *repository) {
    for (size_t i = 0; i < repository->files.count; i++) {
        Change *change = repository->files.items[i];
        if (repository_holds(repository, change) && change->differs && !change->outcome)
            change->outcome = OUTCOME_KEPT;
    }
    if (repository->kind == REPOSITORY_DELETED) {
        seen_forget(layer, repository);
        return;
    }
    const Merge *merge = repository->merge;
    for (size_t i = 0; i < merge->checkout_count; i++)
        if (merge->checkouts[i].has_index)
            seen_set_file(layer->arena, merge->jail.seen,
                          path_join(layer->arena, merge->checkouts[i].name, "index"),
                          &merge->checkouts[i].jails_index);
    if (merge->has_stashes)
        seen_set_file(layer->arena, merge->jail.seen, GIT_STASH_LOG, &merge->jails_stashes);
    seen_advance(layer, &merge->jail);
}

static void apply_repository(const Carry *carry, const Repositories *all, Repository *repository,
                             const MergeOptions *options) {
    check_copies(carry->layer, repository);
    if (repository->kind == REPOSITORY_MERGED)
        deliver(carry, all, repository, options);
    for (Turn turn = TURN_OBJECTS; turn < TURN_COUNT; turn++) {
        check_copies(carry->layer, repository);
        take_turn(carry, repository, turn);
    }
    check_copies(carry->layer, repository);
    if (!repository->outcome || repository->outcome == OUTCOME_KEPT)
        record_applied(carry->layer, repository);
    if (!repository->outcome)
        repository->outcome = OUTCOME_DONE;
}

static bool is_due(const Repository *repository) {
    return repository->selected && repository->differs;
}

// Plans the repository's merge, and deselects its files except those that are copied unchanged.
static void plan(const Layer *layer, Repository *repository, const MergeOptions *options) {
    if (is_due(repository))
        merge_plan(layer, repository, options);
    if (repository->kind == REPOSITORY_DELETED && repository->outcome == OUTCOME_CONFLICT &&
        options->force)
        repository->outcome = OUTCOME_KEPT;
    for (size_t i = 0; i < repository->files.count; i++) {
        Change *change = repository->files.items[i];
        if (repository_holds(repository, change) && repository->kind != REPOSITORY_DELETED)
            change->selected &= change->is_copied && !repository->outcome;
    }
}

static void clear_drafts(const Layer *layer, const Changes *changes) {
    transfer_remove_draft(layer->host);
    for (size_t i = 0; i < changes->count; i++) {
        AUTO_CLOSE int folder =
            S_ISDIR(changes->items[i]->host.mode)
                ? stage_open(layer->host, changes->items[i]->path, O_PATH | O_DIRECTORY)
                : -1;
        if (folder >= 0)
            transfer_remove_draft(folder);
    }
}

static void recover_repository(const Layer *layer, const char *path) {
    AUTO_CLOSE int folder = stage_open(layer->host, path, O_PATH | O_DIRECTORY);
    if (git_is_repository(folder))
        (void)!git_recover(folder); // on failure, the next transaction retries and reports it
}

// Cleans up after an apply that was killed, which may have been another jail's. Its lock files
// block the host's git, so do this even where we have nothing to apply.
static void recover_repositories(const Layer *layer, const Repositories *repositories) {
    recover_repository(layer, "");
    recover_repository(layer, ".git");
    for (size_t i = 0; i < repositories->count; i++)
        recover_repository(layer, repositories->items[i]->path);
}

// Runs check_copies() for every repository. A deleted repository may really have been moved, so it
// is kept as a conflict unless every new repository is being applied.
static void check_all_copies(const Layer *layer, const Repositories *repositories) {
    const Repository *waiting = NULL;
    for (size_t i = 0; i < repositories->count; i++) {
        Repository *repository = repositories->items[i];
        if (is_due(repository))
            check_copies(layer, repository);
        if (repository->kind == REPOSITORY_NEW && (!repository->selected || repository->outcome))
            waiting = repository;
    }
    for (size_t i = 0; waiting && i < repositories->count; i++) {
        Repository *repository = repositories->items[i];
        if (repository->kind != REPOSITORY_DELETED || !is_due(repository) || repository->outcome)
            continue;
        repository->outcome = OUTCOME_CONFLICT;
        repository->error = arena_printf(
            layer->arena, "the jail may have moved it to %s, which is not applied", waiting->path);
        check_copies(layer, repository);
    }
}

int changes_apply(Layer *layer, const Changes *changes, const Repositories *repositories,
                  const MergeOptions *options, Error *err) {
    Carry carry = {layer, changes, {layer->upper, layer->host, true, -1}, options->force, false};
    if (layer->bases->interrupted)
        clear_drafts(layer, changes);
    recover_repositories(layer, repositories);
    for (size_t i = 0; i < repositories->count; i++)
        plan(layer, repositories->items[i], options);
    if (carry_begin(&carry, err) < 0)
        return -1;
    for (Turn turn = TURN_DELETED_HEAD; turn <= TURN_PROJECT; turn++) {
        check_all_copies(layer, repositories);
        take_turn(&carry, NULL, turn);
    }
    // In reverse, so that a submodule's commits arrive before the commit that refers to them.
    for (size_t i = repositories->count; i-- > 0;)
        if (is_due(repositories->items[i]))
            apply_repository(&carry, repositories, repositories->items[i], options);
    return carry_end(&carry, err);
}

void changes_preview(const Layer *layer, const Changes *changes, const Repositories *repositories,
                     const MergeOptions *options) {
    for (size_t i = repositories->count; i-- > 0;) {
        Repository *repository = repositories->items[i];
        Error err;
        if (!is_due(repository))
            continue;
        merge_plan(layer, repository, options);
        bool failed = merge_list_commits(repository->merge, &err) < 0 ||
                      work_tree_check(repository->merge, changes, repositories, true, &err) < 0;
        if (failed && !repository->outcome)
            repository_refuse(layer, repository, &err);
    }
}
