// Decides what happens to each ref that the jail has changed. Then it withdraws any update that
// would move a checkout on the host to a commit that its files do not match.
#include "jail/stage/git/merge.h"

#include "jail/base/path.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

enum { MOST_SYMBOLIC_STEPS = 5, MOST_LABEL_BYTES = 40, MOST_KEPT_NAMES = 1000 };

typedef const char *Lookup(const void *refs, const char *name);

static const char *resolve(Lookup *lookup, const void *refs, const char *name) {
    const char *value = lookup(refs, name);
    for (int step = 0; step < MOST_SYMBOLIC_STEPS && ref_target(value); step++)
        value = lookup(refs, ref_target(value));
    return ref_is_id(value) ? value : NULL;
}

static const char *in_table(const void *table, const char *name) {
    return table_get(table, name);
}

const char *refs_resolve(const Table *refs, const char *name) {
    return resolve(in_table, refs, name);
}

static int compare_with_update(const void *name, const void *update) {
    return path_compare(name, ((const RefUpdate *)update)->name);
}

static RefUpdate *find_update(const Merge *merge, const char *name) {
    return merge->update_count ? bsearch(name, merge->updates, merge->update_count,
                                         sizeof *merge->updates, compare_with_update)
                               : NULL;
}

static const char *as_seen(const void *merge, const char *name) {
    const Stockade__SeenRef *ref = seen_ref(((const Merge *)merge)->jail.seen, name);
    return ref ? ref->value : NULL;
}

// A ref as the jail's git reads it: the jail's own changes laid over the host's present refs.
static const char *in_jail(const void *owner, const char *name) {
    const Merge *merge = owner;
    const char *value = table_get(&merge->jail.refs, name);
    return value || as_seen(merge, name) ? value : table_get(&merge->host.all, name);
}

static const char *once_merged(const void *owner, const char *name) {
    const Merge *merge = owner;
    const RefUpdate *update = find_update(merge, name);
    return update && update->fate == REF_TAKEN ? update->jail : table_get(&merge->host.all, name);
}

static bool is_head(const char *name) {
    return strcmp(path_name(name), "HEAD") == 0 && !path_below("refs", name);
}

static bool is_certain(const Merge *merge, const char *name) {
    const Stockade__SeenRef *ref = seen_ref(merge->jail.seen, name);
    return !ref || !ref->uncertain;
}

// Whether the jail's commit is a fast-forward of the host's, unless the host reset its ref
// backwards from `seen`, which may be NULL. Returns 1, 0, or -1 with `err`.
static int builds_on(const Merge *merge, const char *host, const char *jail, const char *seen,
                     Error *err) {
    int follows = git_is_ancestor(&merge->tool, host, jail, err);
    if (follows <= 0 || !ref_is_id(seen))
        return follows;
    int went_back = git_is_ancestor(&merge->tool, host, seen, err);
    return went_back < 0 ? -1 : !went_back;
}

// Whether the jail really deleted the ref, and the host has not moved it. If the host packs a ref
// while the jail runs, the jail can lose sight of it, and its own `git gc` then removes the ref's
// folder, which only looks like a deletion. A whiteout on the ref's own file is proof.
static bool may_delete(const Merge *merge, const RefUpdate *update) {
    const Stockade__SeenRef *ref = seen_ref(merge->jail.seen, update->name);
    const Change *file = repository_file(merge->layer->arena, merge->repository, update->name);
    return same_text(ref->value, update->host) &&
           (!ref->loose || table_get(&merge->host.loose, update->name) ||
            !merge->jail.covers_packed || (file && file->staged.deleted_at));
}

// Sets the fate of a ref on which the sides differ. Returns 1, or 0 if the jail's change is to be
// ignored, or -1.
static int decide(const Merge *merge, RefUpdate *update, Error *err) {
    bool certain = is_certain(merge, update->name);
    const char *seen = as_seen(merge, update->name);
    if (!update->jail) {
        // Never delete a worktree's refs: the jail cannot see the host's worktrees, so its `git
        // worktree prune` removes them.
        if (!certain || path_below("worktrees", update->name))
            return 0;
        update->fate = may_delete(merge, update) ? REF_TAKEN : REF_LEFT;
        return 1;
    }
    update->fate = ref_is_id(update->jail) ? REF_KEPT_APART : REF_LEFT;
    if (certain && same_text(seen, update->host))
        update->fate = REF_TAKEN;
    bool is_branch =
        path_below("refs/heads", update->name) || path_below("refs/remotes", update->name);
    if (update->fate != REF_KEPT_APART || !is_branch || !ref_is_id(update->host))
        return 1;
    int host_is_ahead = git_is_ancestor(&merge->tool, update->jail, update->host, err);
    if (host_is_ahead)
        return host_is_ahead < 0 ? -1 : 0;
    // Do not fast-forward to an uncertain value from the jail's packed-refs. It may be an old value
    // of the host's, from which the host has since reset the branch.
    int forward = table_get(&merge->jail.layer.loose, update->name) || certain
                      ? builds_on(merge, update->host, update->jail, certain ? seen : NULL, err)
                      : 0;
    if (forward > 0)
        update->fate = REF_TAKEN;
    return forward < 0 ? -1 : 1;
}

static bool is_valid(const Merge *merge, const char *name, const char *value) {
    const char *target = ref_target(value);
    if (target)
        return ref_name_is_valid(target) &&
               path_below(is_head(name) ? "refs/heads" : "refs", target);
    return ref_is_id(value) && (strlen(value) == 64) == merge->tool.sha256;
}

static int collect_updates(Merge *merge, Error *err) {
    for (size_t i = 0; i < merge->jail.refs.count; i++) {
        const Row *row = &merge->jail.refs.rows[i];
        RefUpdate update = {
            .name = row->name, .host = table_get(&merge->host.all, row->name), .jail = row->value};
        if (same_text(row->value, as_seen(merge, row->name)) ||
            same_text(update.jail, update.host) || strcmp(row->name, GIT_STASH) == 0)
            continue;
        // Invalid refs are tolerated in a new repository: it is copied as it is, and if it uses
        // reftable, its HEAD file is only a placeholder.
        bool is_new = merge->repository->kind == REPOSITORY_NEW;
        bool is_invalid = update.jail && !is_valid(merge, row->name, row->value);
        if (is_invalid && !is_new)
            return fail(err, EBADMSG, "the jail's %s is damaged", row->name);
        int told = is_new ? !is_invalid : decide(merge, &update, err);
        if (told < 0)
            return -1;
        if (told)
            ARENA_PUSH(merge->layer->arena, merge->updates, merge->update_count, update);
    }
    return 0;
}

// Withdraws an update, so that the host's ref stays as it is. Returns whether there was one.
static bool take_back(const Merge *merge, const char *name) {
    RefUpdate *update = name ? find_update(merge, name) : NULL;
    if (!update || update->fate != REF_TAKEN)
        return false;
    update->fate = ref_is_id(update->jail) ? REF_KEPT_APART : REF_LEFT;
    return true;
}

// Whether the host's checkout may move to its new commit. The jail's files and index match only the
// jail's own HEAD, built on the commit that it started from. Returns 1, 0, or -1.
static int may_move(const Merge *merge, const Checkout *checkout, const char *head, Error *err) {
    const Repository *repository = merge->repository;
    bool files_are_elsewhere = checkout->name[0] || !repository->work_tree;
    if (!checkout->follows ||
        (files_are_elsewhere && !checkout->has_index && checkout->hosts_index.length))
        return 0;
    const char *seen = resolve(as_seen, merge, head), *branch = ref_target(as_seen(merge, head));
    if (!is_certain(merge, head) || (branch && !is_certain(merge, branch)))
        seen = NULL;
    if (!checkout->before || same_text(seen, checkout->before))
        return 1;
    return checkout->after ? builds_on(merge, checkout->before, checkout->after, seen, err) : 0;
}

// Fills in the checkout's commits. Returns 1 if it had to withdraw an update, in which case the
// other checkouts must be checked again.
static int fit_checkout(const Merge *merge, Checkout *checkout, Error *err) {
    const char *head = path_join(merge->layer->arena, checkout->name, "HEAD");
    const char *jails = checkout->jails = resolve(in_jail, merge, head);
    checkout->before = refs_resolve(&merge->host.all, head);
    checkout->after = resolve(once_merged, merge, head);
    checkout->follows = same_text(once_merged(merge, head), in_jail(merge, head)) &&
                        same_text(checkout->after, jails);
    const char *seen = resolve(as_seen, merge, head);
    checkout->host_moved_on = same_text(seen, jails) && !same_text(seen, checkout->before);
    if (same_text(checkout->before, checkout->after))
        return 0;
    int allowed = may_move(merge, checkout, head, err);
    if (allowed)
        return allowed < 0 ? -1 : 0;
    return take_back(merge, head) || take_back(merge, ref_target(once_merged(merge, head)));
}

int merge_list_checkouts(Merge *merge, Error *err) {
    Arena *arena = merge->layer->arena;
    Table names = {0};
    for (size_t i = 0; i < merge->host.checkouts.count; i++)
        table_add(arena, &names, merge->host.checkouts.items[i], NULL);
    for (size_t i = 0; i < merge->jail.layer.checkouts.count; i++)
        table_add(arena, &names, merge->jail.layer.checkouts.items[i], NULL);
    table_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        Checkout checkout = {.name = names.rows[i].name};
        const char *index = path_join(arena, checkout.name, "index");
        // Check the lock before reading the index. git moves the branch first and holds index.lock
        // until it has written the index, so without a lock the index is up to date.
        Buffer lock;
        checkout.is_locked =
            merge_read_file(merge, merge->layer->upper, arena_printf(arena, "%s.lock", index),
                            &lock, err) != 0;
        int found = merge_read_file(merge, merge->layer->upper, index, &checkout.jails_index, err);
        if (found < 0 ||
            merge_read_file(merge, merge->layer->host, index, &checkout.hosts_index, err) < 0)
            return -1;
        checkout.has_index = found;
        ARENA_PUSH(arena, merge->checkouts, merge->checkout_count, checkout);
    }
    return 0;
}

static bool is_checked_out(const Merge *merge, const char *name) {
    for (size_t i = 0; i < merge->checkout_count; i++) {
        const char *head = path_join(merge->layer->arena, merge->checkouts[i].name, "HEAD");
        if (same_text(ref_target(once_merged(merge, head)), name))
            return true;
    }
    return false;
}

// refs/heads/main becomes refs/heads/stockade-JAIL/main, and then stockade-JAIL-2/main and so on.
static const char *kept_name(const Merge *merge, const char *name, int attempt) {
    Arena *arena = merge->layer->arena;
    char *label = arena_printf(arena, "stockade-%.*s", MOST_LABEL_BYTES, merge->options->jail_name);
    for (char *at = label; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            *at = '-';
    if (attempt > 1)
        label = arena_printf(arena, "%s-%d", label, attempt);
    const char *tag = path_below("refs/tags", name), *rest = path_below("refs/heads", name);
    if (tag)
        return arena_printf(arena, "refs/tags/%s/%s", label, tag);
    if (rest)
        return arena_printf(arena, "refs/heads/%s/%s", label, rest);
    if (is_head(name))
        return arena_printf(arena, "refs/heads/%s-detached%s%s", label,
                            git_checkout_length(name) ? "-" : "",
                            path_name(git_checkout_of(arena, name)));
    return arena_printf(arena, "refs/%s/%s", label, name + strcspn(name, "/") + 1);
}

// Chooses `kept_as`. A name from an earlier apply is reused if that is a fast-forward.
static int name_kept_ref(const Merge *merge, RefUpdate *update, Error *err) {
    for (int attempt = 1; attempt <= MOST_KEPT_NAMES; attempt++) {
        const char *name = kept_name(merge, update->name, attempt);
        const char *value = table_get(&merge->host.all, name);
        if (find_update(merge, name) || table_blocks(&merge->host.all, name) ||
            table_blocks(&merge->jail.layer.all, name))
            continue;
        int usable = !value || same_text(value, update->jail);
        if (!usable && ref_is_id(value) && !is_checked_out(merge, name) &&
            (usable = git_is_ancestor(&merge->tool, value, update->jail, err)) < 0)
            return -1;
        if (!usable)
            continue;
        update->kept_as = name;
        return 0;
    }
    return fail(err, EEXIST, "no name is free under which to keep the jail's %s", update->name);
}

// Withdraws the update of a branch that the host is rebasing or bisecting, because git will reset
// that branch when it finishes. The exception is an operation that the jail has continued.
static int spare_busy_branches(const Merge *merge, const Checkout *checkout, Error *err) {
    static const char files[][24] = {"rebase-merge/head-name", "rebase-apply/head-name",
                                     "BISECT_START"};
    Arena *arena = merge->layer->arena;
    for (size_t i = 0; i < COUNT(files); i++) {
        const char *path = path_join(arena, checkout->name, files[i]);
        const Change *change = repository_file(arena, merge->repository, path);
        Buffer name;
        if (merge_read_file(merge, merge->layer->host, path, &name, err) < 0)
            return -1;
        name.data[strcspn(name.data, "\n")] = '\0';
        if (name.data[0] && !(change && change->differs && !change->conflict))
            take_back(merge, path_below("refs", name.data)
                                 ? name.data
                                 : path_join(arena, "refs/heads", name.data));
    }
    return 0;
}

// Handles new refs whose names clash with the host's: git cannot have both "a" and "a/b". Returns
// whether it withdrew an update.
static bool make_way(const Merge *merge) {
    AUTO_ARENA Arena arena = {0};
    Table staying = {0};
    for (size_t i = 0; i < merge->host.all.count; i++)
        if (once_merged(merge, merge->host.all.rows[i].name))
            table_add(&arena, &staying, merge->host.all.rows[i].name, "");
    bool took_back = false;
    for (size_t i = 0; i < merge->update_count; i++) {
        RefUpdate *update = &merge->updates[i];
        if (!update->host && table_blocks(&merge->host.all, update->name) &&
            (!ref_is_id(update->jail) || table_blocks(&staying, update->name)))
            took_back |= take_back(merge, update->name);
        update->is_packed = update->fate == REF_TAKEN && !update->host &&
                            table_blocks(&merge->host.all, update->name);
    }
    return took_back;
}

static int fit_checkouts(Merge *merge, Error *err) {
    for (size_t i = 0; i < merge->checkout_count; i++)
        if (spare_busy_branches(merge, &merge->checkouts[i], err) < 0)
            return -1;
    for (bool again = true; again;) {
        again = make_way(merge);
        for (size_t i = 0; !again && i < merge->checkout_count; i++) {
            int took_back = fit_checkout(merge, &merge->checkouts[i], err);
            if (took_back < 0)
                return -1;
            again = took_back;
        }
    }
    return 0;
}

int merge_refs(Merge *merge, Error *err) {
    if (collect_updates(merge, err) < 0 || merge_list_checkouts(merge, err) < 0)
        return -1;
    if (merge->repository->kind == REPOSITORY_NEW)
        return 0;
    if (fit_checkouts(merge, err) < 0)
        return -1;
    for (size_t i = 0; i < merge->update_count; i++)
        if (merge->updates[i].fate == REF_KEPT_APART &&
            name_kept_ref(merge, &merge->updates[i], err) < 0)
            return -1;
    const Checkout *own = merge_checkout_of(merge, "");
    if (own && !own->follows && merge->repository->work_tree &&
        !same_text(own->jails, resolve(as_seen, merge, "HEAD")))
        strings_add(
            merge->layer->arena, &merge->remarks,
            "the host stays on its own commit, where the jail's files are uncommitted changes");
    return 0;
}
