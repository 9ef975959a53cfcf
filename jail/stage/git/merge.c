#include "jail/stage/git/merge.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/git/index.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

Buffer merge_copy(const Merge *merge, const Buffer *bytes) {
    return (Buffer){.data = arena_strndup(merge->layer->arena, bytes->data, bytes->length),
                    .length = bytes->length};
}

int merge_read_file(const Merge *merge, int side, const char *path, Buffer *contents, Error *err) {
    AUTO_BUFFER Buffer bytes = {0};
    int found = git_read_file(side, path_join(merge->layer->arena, merge->repository->path, path),
                              &bytes, NULL);
    if (found < 0)
        return fail_errno(err, "cannot read the %s's %s",
                          side == merge->layer->host ? "host" : "jail", path);
    *contents = merge_copy(merge, &bytes);
    return found;
}

const Checkout *merge_checkout_of(const Merge *merge, const char *path) {
    AUTO_ARENA Arena arena = {0};
    const char *name = git_checkout_of(&arena, path);
    for (size_t i = 0; i < merge->checkout_count; i++)
        if (strcmp(merge->checkouts[i].name, name) == 0)
            return &merge->checkouts[i];
    return NULL;
}

bool merge_leaves_refs(const Merge *merge) {
    for (size_t i = 0; merge && i < merge->update_count; i++)
        if (merge->updates[i].fate != REF_TAKEN)
            return true;
    return false;
}

static bool was_only_refreshed(const Merge *merge, const char *index) {
    AUTO_BUFFER Buffer seen = {0};
    Buffer hosts;
    Error ignored;
    return seen_file(merge->jail.seen, index, &seen) &&
           merge_read_file(merge, merge->layer->host, index, &hosts, &ignored) > 0 &&
           index_is_same(&seen, &hosts, merge->tool.sha256);
}

// Whether apply copies this file as it is, instead of merging its contents or skipping it.
static bool is_copied(const Merge *merge, const Change *change, const char *inner) {
    if (merge->repository->kind == REPOSITORY_DELETED)
        return true;
    if (change->part == GIT_SCRATCH || (change->part == GIT_OBJECTS && change->host.mode))
        return false;
    if (merge->repository->kind != REPOSITORY_MERGED || strcmp(inner, "shallow") == 0)
        return true;
    const Checkout *checkout = merge_checkout_of(merge, inner);
    return change->part == GIT_STATE &&
           (strcmp(inner, "worktrees") == 0 ? change->staged.mode != 0
                                            : checkout && checkout->follows);
}

// Even --force never overwrites refs, objects or the shallow list, since that could lose history.
static bool is_in_conflict(const Merge *merge, const Change *change, const char *inner) {
    bool holds_history =
        change->part == GIT_REFS || change->part == GIT_OBJECTS || strcmp(inner, "shallow") == 0;
    return change->conflict && (holds_history || !merge->options->force ||
                                merge->repository->kind == REPOSITORY_DELETED);
}

static int check_file(const Merge *merge, Change *change, Error *err) {
    const char *inner = repository_inner_path(merge->repository, change);
    if (change->unreadable)
        return fail(err, EIO, "cannot examine %s: %s", inner, change->error);
    if (change->denied && (merge->repository->kind == REPOSITORY_DELETED ||
                           (change->part != GIT_STATE && change->part != GIT_SCRATCH)))
        return fail(err, REPOSITORY_DENIED, "a rule denies %s", inner);
    if (change->part == GIT_INDEX && change->conflict && was_only_refreshed(merge, inner))
        change->conflict = change->never_had = false;
    change->is_copied = is_copied(merge, change, inner);
    if (change->is_copied && is_in_conflict(merge, change, inner))
        return fail(err, REPOSITORY_CONFLICT, "the host changed %s too%s", change->path,
                    merge->repository->kind == REPOSITORY_REFTABLE
                        ? ", and a reftable cannot be merged; `git bundle` in the jail can take "
                          "the commits out"
                        : "");
    // Do not drop an unfinished merge or rebase silently: the jail's files may hold conflict
    // markers, and its state files may hold the user's autostash.
    const Checkout *checkout = merge_checkout_of(merge, inner);
    if (change->part == GIT_STATE && !change->is_copied && S_ISREG(change->staged.mode) &&
        checkout && checkout->before)
        return fail(err, REPOSITORY_CONFLICT,
                    "the jail is in the middle of a merge or rebase (%s), and the host has moved "
                    "on; finish or abort that in the jail",
                    inner);
    return 0;
}

static int check_files(const Merge *merge, Error *err) {
    const Repository *repository = merge->repository;
    for (size_t i = 0; i < repository->files.count; i++) {
        Change *change = repository->files.items[i];
        if (repository_holds(repository, change) && (change->differs || change->has_changes) &&
            check_file(merge, change, err) < 0)
            return -1;
    }
    return 0;
}

// Refuses FIFOs, sockets and devices in the git folder. Reading a FIFO would block git forever.
static int check_for_special_files(const Repository *repository, Error *err) {
    for (size_t i = 0; i < repository->files.count; i++) {
        const Change *change = repository->files.items[i];
        if (repository_holds(repository, change) && node_is_special(&change->staged))
            return fail(err, EINVAL, "the jail's %s is no file or folder",
                        repository_inner_path(repository, change));
    }
    return 0;
}

// Before deleting a repository, checks that the host has no new or moved refs. The scan does not
// list files that the host adds to a folder which the jail had deleted.
static int check_for_gained_refs(const Merge *merge, Error *err) {
    for (size_t i = 0; i < merge->host.all.count; i++) {
        const Row *ref = &merge->host.all.rows[i];
        const Stockade__SeenRef *seen = seen_ref(merge->jail.seen, ref->name);
        const char *file = table_get(&merge->host.loose, ref->name) ? ref->name : "packed-refs";
        if (!seen || !same_text(seen->value, ref->value) ||
            !repository_file(merge->layer->arena, merge->repository, file))
            return fail(err, REPOSITORY_CONFLICT, "the host has written %s since", ref->name);
    }
    return 0;
}

// A new repository that uses SHA-256 or reftable is unreadable without its config, so refuse it if
// a rule denies that file.
static int check_new_config(const Merge *merge, Error *err) {
    Arena *arena = merge->layer->arena;
    const Change *config = repository_file(arena, merge->repository, "config");
    if (merge->repository->kind == REPOSITORY_NEW && config && config->denied &&
        (merge->tool.sha256 || repository_file(arena, merge->repository, "reftable")))
        return fail(err, REPOSITORY_DENIED, "it needs its config, which a rule denies");
    return 0;
}

// Checks each updated ref against the rules by its name. The jail could have changed it through
// packed-refs, which a rule for the ref's own file does not cover.
static int check_rules(const Merge *merge, Error *err) {
    Arena *arena = merge->layer->arena;
    const char *folder = path_join(arena, merge->options->dst, merge->repository->path);
    for (size_t i = 0; merge->options->rules && i < merge->update_count; i++) {
        const RefUpdate *update = &merge->updates[i];
        if (update->fate == REF_TAKEN &&
            !permissions_allow(merge->options->rules, path_join(arena, folder, update->name),
                               OP_WRITE))
            return fail(err, REPOSITORY_DENIED, "a rule denies %s", update->name);
    }
    return 0;
}

static int read_both_sides(Merge *merge, Error *err) {
    const Layer *layer = merge->layer;
    const Repository *repository = merge->repository;
    bool is_new = repository->kind == REPOSITORY_NEW;
    AUTO_CLOSE int host =
        is_new ? -1 : stage_open(layer->host, repository->path, O_PATH | O_DIRECTORY);
    AUTO_CLOSE int staged = stage_open(layer->upper, repository->path, O_PATH | O_DIRECTORY);
    if (host < 0 && !is_new)
        return fail_errno(err, "cannot open it on the host");
    if (seen_read(layer, repository, &merge->jail, err) < 0 ||
        refs_read(layer->arena, host, &merge->host, err) < 0)
        return -1;
    if (merge->options->scanned_at && merge->jail.layer.newest > merge->options->scanned_at)
        return fail(err, EAGAIN, "the jail has just moved a ref; apply again");
    const Change *shallow = repository_file(layer->arena, repository, "shallow");
    merge->shallow_differs = shallow && shallow->differs;
    merge->tool = (GitTool){.layer = layer,
                            .path = repository->path,
                            .sha256 = git_uses_sha256(is_new ? staged : host),
                            .shallow_side = merge->shallow_differs ? "layer" : "host"};
    if (faccessat(host, "objects/info/alternates", F_OK, 0) == 0)
        merge->tool.borrowed = merge->options->borrowed;
    return 0;
}

static int work_out(Merge *merge, Error *err) {
    RepositoryKind kind = merge->repository->kind;
    if (check_for_special_files(merge->repository, err) < 0 || read_both_sides(merge, err) < 0)
        return -1;
    if (kind == REPOSITORY_DELETED)
        return check_files(merge, err) < 0 ? -1 : check_for_gained_refs(merge, err);
    if (kind == REPOSITORY_REFTABLE)
        return merge_list_checkouts(merge, err) < 0 ? -1 : check_files(merge, err);
    if (check_new_config(merge, err) < 0 || merge_refs(merge, err) < 0 ||
        merge_count_dropped(merge, err) < 0 || merge_stashes(merge, err) < 0 ||
        check_rules(merge, err) < 0 || check_files(merge, err) < 0)
        return -1;
    for (size_t i = 0; kind == REPOSITORY_MERGED && i < merge->checkout_count; i++)
        if (merge_index(merge, &merge->checkouts[i], err) < 0)
            return -1;
    return 0;
}

static bool changes_anything(const Merge *merge) {
    const Repository *repository = merge->repository;
    bool any = merge->update_count || merge->remarks.count;
    for (size_t i = 0; i < merge->checkout_count; i++)
        any |= merge->checkouts[i].writes_index;
    for (size_t i = 0; i < repository->files.count; i++) {
        const Change *change = repository->files.items[i];
        any |= change->repository == repository && change->is_copied && change->differs &&
               !change->denied;
    }
    return any;
}

void merge_plan(const Layer *layer, Repository *repository, const MergeOptions *options) {
    Merge *merge = repository->merge = arena_alloc(layer->arena, sizeof *merge);
    Error err;
    *merge = (Merge){.layer = layer, .repository = repository, .options = options};
    repository->outcome = OUTCOME_NONE;
    repository->error = NULL;
    if (work_out(merge, &err) < 0)
        repository_refuse(layer, repository, &err);
    repository->is_listed |= repository->outcome || changes_anything(merge);
}
