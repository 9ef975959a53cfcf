#include "jail/stage/git/deliver.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/git/index.h"
#include "jail/stage/git/transaction.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    const Merge *merge;
    Arena *arena;
    GitTransaction transaction;
    bool deletes_refs;
    Buffer packed; // the host's packed-refs, read only if `deletes_refs`
} Delivery;

// `contents` NULL removes the file.
static GitWrite *add_write(Delivery *delivery, const char *path, const Buffer *contents) {
    GitTransaction *transaction = &delivery->transaction;
    ARENA_PUSH(delivery->arena, transaction->writes, transaction->count,
               (GitWrite){.path = path,
                          .contents = contents ? buffer_text(contents) : NULL,
                          .length = contents ? contents->length : 0});
    return &transaction->writes[transaction->count - 1];
}

static GitWrite *add_line(Delivery *delivery, const char *path, const char *line) {
    char *text = arena_printf(delivery->arena, "%s\n", line);
    return add_write(delivery, path, &(Buffer){.data = text, .length = strlen(text)});
}

static bool host_has(const Delivery *delivery, const char *path) {
    return faccessat(delivery->transaction.folder, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static const char *log_of(Arena *arena, const char *name) {
    const char *checkout = git_checkout_of(arena, name);
    return path_join(arena, path_join(arena, checkout, "logs"),
                     checkout[0] ? path_below(checkout, name) : name);
}

// Appends a reflog entry, so that `git reset --hard @{1}` undoes an apply. As in git, tags have no
// reflog.
static void add_to_log(Delivery *delivery, const char *name, const char *before,
                       const char *after) {
    if (!ref_is_id(after) || path_below("refs/tags", name) || !host_has(delivery, "logs"))
        return;
    if (!ref_is_id(before))
        before = arena_printf(delivery->arena, "%0*d", (int)strlen(after), 0);
    add_line(delivery, log_of(delivery->arena, name),
             arena_printf(delivery->arena,
                          "%s %s stockade <stockade@localhost> %lld +0000\tstockade apply %.200s",
                          before, after, (long long)time(NULL),
                          delivery->merge->options->jail_name))
        ->appends = true;
}

static const char *written_name(const RefUpdate *update) {
    return update->fate == REF_TAKEN ? update->name : update->kept_as;
}

static void add_ref(Delivery *delivery, const RefUpdate *update) {
    const char *name = written_name(update);
    const char *before = name ? table_get(&delivery->merge->host.all, name) : NULL;
    if (!name || !update->jail || update->is_packed || same_text(before, update->jail))
        return;
    if (path_below("refs", name) && strcmp(name, GIT_STASH) != 0)
        add_to_log(delivery, name, before, update->jail);
    add_line(delivery, name, update->jail);
}

// packed-refs is rewritten before the loose files are removed, or the old packed value would
// briefly reappear.
static int add_deletions(Delivery *delivery, Error *err) {
    const Merge *merge = delivery->merge;
    Table deleted = {0}, added = {0};
    for (size_t i = 0; i < merge->update_count; i++) {
        const RefUpdate *update = &merge->updates[i];
        if (update->fate == REF_TAKEN && !update->jail)
            table_add(delivery->arena, &deleted, update->name, "");
        if (update->is_packed)
            table_add(delivery->arena, &added, update->name, update->jail);
    }
    table_sort(&deleted);
    delivery->deletes_refs = deleted.count > 0;
    if (!deleted.count)
        return 0;
    int found = merge_read_file(merge, merge->layer->host, "packed-refs", &delivery->packed, err);
    if (found < 0)
        return -1;
    AUTO_BUFFER Buffer rest = {0};
    refs_filter_packed(&rest, delivery->packed.data, &deleted, &added);
    Buffer kept = merge_copy(merge, &rest);
    add_write(delivery, "packed-refs", found || added.count ? &kept : NULL);
    for (size_t i = 0; i < deleted.count; i++) {
        const char *name = deleted.rows[i].name, *log = log_of(delivery->arena, name);
        add_write(delivery, name, NULL);
        if (host_has(delivery, log) && strcmp(name, GIT_STASH) != 0)
            add_write(delivery, log, NULL);
    }
    return 0;
}

// The new index keeps the old one's mtime. git trusts its cached status of a file only if the file
// is older than the index, so a newer mtime could hide a modification.
static void add_index(Delivery *delivery, const Checkout *checkout) {
    const char *path = path_join(delivery->arena, checkout->name, "index");
    AUTO_CLOSE int file = stage_open(delivery->transaction.folder, path, O_PATH);
    Node old;
    GitWrite *write = add_write(delivery, path, &checkout->merged_index);
    if (node_read(file, "", false, &old) == 0)
        write->mtime = old.mtime;
}

static int add_writes(Delivery *delivery, Error *err) {
    const Merge *merge = delivery->merge;
    Buffer shallow;
    int found = merge->shallow_differs
                    ? merge_read_file(merge, merge->layer->upper, "shallow", &shallow, err)
                    : 0;
    if (found < 0)
        return -1;
    if (merge->shallow_differs)
        add_write(delivery, "shallow", found ? &shallow : NULL);
    if (merge->writes_stashes)
        add_write(delivery, GIT_STASH_LOG,
                  merge->merged_stashes.length ? &merge->merged_stashes : NULL);
    // Write branches, then HEADs, then deletions, so that no HEAD ever points to a missing branch.
    for (int heads = 0; heads <= 1; heads++)
        for (size_t i = 0; i < merge->update_count; i++)
            if (heads == !path_below("refs", merge->updates[i].name))
                add_ref(delivery, &merge->updates[i]);
    if (add_deletions(delivery, err) < 0)
        return -1;
    for (size_t i = 0; i < merge->checkout_count; i++) {
        const Checkout *checkout = &merge->checkouts[i];
        if (!same_text(checkout->before, checkout->after))
            add_to_log(delivery, path_join(delivery->arena, checkout->name, "HEAD"),
                       checkout->before, checkout->after);
        if (checkout->writes_index)
            add_index(delivery, checkout);
    }
    return 0;
}

static bool file_is_as_planned(const Merge *merge, const char *path, const Buffer *planned) {
    Buffer now;
    Error ignored;
    if (merge_read_file(merge, merge->layer->host, path, &now, &ignored) < 0)
        return false;
    if (git_part(path) == GIT_INDEX)
        return index_is_same(planned, &now, merge->tool.sha256);
    return same_text(planned->data, now.data);
}

static bool ref_is_as_planned(const Merge *merge, const Refs *now, const char *name) {
    return same_text(table_get(&merge->host.all, name), table_get(&now->all, name)) &&
           same_text(refs_resolve(&merge->host.all, name), refs_resolve(&now->all, name));
}

static int verify(const void *owner, Error *err) {
    const Delivery *delivery = owner;
    const Merge *merge = delivery->merge;
    Refs now;
    if (refs_read(delivery->arena, delivery->transaction.folder, &now, err) < 0)
        return -1;
    bool same = true;
    for (size_t i = 0; i < merge->update_count; i++) {
        const char *name = written_name(&merge->updates[i]);
        same &= !name || ref_is_as_planned(merge, &now, name);
    }
    for (size_t i = 0; i < merge->checkout_count; i++) {
        const Checkout *checkout = &merge->checkouts[i];
        same &= ref_is_as_planned(merge, &now, path_join(delivery->arena, checkout->name, "HEAD"));
        same &= !checkout->writes_index ||
                file_is_as_planned(merge, path_join(delivery->arena, checkout->name, "index"),
                                   &checkout->hosts_index);
    }
    same &=
        !merge->writes_stashes || file_is_as_planned(merge, GIT_STASH_LOG, &merge->hosts_stashes);
    same &= !delivery->deletes_refs || file_is_as_planned(merge, "packed-refs", &delivery->packed);
    return same ? 0 : fail(err, EAGAIN, "the host's git keeps changing it; apply again");
}

int merge_deliver(const Merge *merge, Error *err) {
    AUTO_CLOSE int folder =
        stage_open(merge->layer->host, merge->repository->path, O_PATH | O_DIRECTORY);
    if (folder < 0)
        return fail_errno(err, "cannot open it on the host");
    Delivery delivery = {.merge = merge, .arena = merge->layer->arena};
    delivery.transaction = (GitTransaction){.folder = folder, .verify = verify, .owner = &delivery};
    int status = add_writes(&delivery, err) < 0 ? -1 : merge_send_objects(merge, folder, err);
    if (status == 0 && delivery.transaction.count)
        status = git_transact(&delivery.transaction, err);
    merge_release_objects(folder);
    if (status == 0 && merge->shallow_differs) {
        Change *shallow = repository_file(delivery.arena, merge->repository, "shallow");
        if (node_read(folder, "shallow", false, &shallow->carried) == 0)
            shallow->outcome = OUTCOME_DONE;
    }
    return status;
}
