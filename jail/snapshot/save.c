// Making and removing a snapshot. It is made as a draft, and gets or loses its tag by one rename.
#include "jail/snapshot/snapshot.h"

#include "jail/base/fd.h"
#include "jail/snapshot/copy.h"
#include "jail/snapshot/sweeper.h"
#include "jail/store/events.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

static int fail_exists(const Store *store, const char *tag, Error *err) {
    return fail_as(err, ERROR_EXISTS, EEXIST,
                   "the jail \"%s\" has a snapshot \"%s\" already; --replace overwrites it",
                   store->name, tag);
}

// Deletes a snapshot that has lost its tag, once the forks and restores that read it are done.
static int delete_untagged(int snapshots, const char *name, Error *err) {
    (void)fsync(snapshots);
    AUTO_CLOSE int folder = openat(snapshots, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT)
        return 0;
    if (folder < 0 || TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) < 0)
        return fail_errno(err, "cannot lock %s", name);
    return trash_delete(snapshots, name, err);
}

// A snapshot's folder is never empty, so a plain rename does not replace one.
static int give_tag(const Store *store, DraftFolder *draft, const char *tag, bool replace,
                    Error *err) {
    while (renameat(draft->parent, draft->name, draft->parent, tag) < 0) {
        bool exists = errno == ENOTEMPTY || errno == EEXIST;
        if (exists && !replace)
            return fail_exists(store, tag, err);
        if (exists &&
            renameat2(draft->parent, draft->name, draft->parent, tag, RENAME_EXCHANGE) == 0)
            break;
        if (!exists || errno != ENOENT)
            return fail_errno(err, "cannot put the snapshot \"%s\" in place", tag);
    }
    const char *replaced = draft->name;
    draft->name = NULL;
    fd_close(&draft->folder);
    Error ignored; // what stays is a leftover
    (void)!delete_untagged(draft->parent, replaced, &ignored);
    return 0;
}

int snapshot_save(const Store *store, const char *tag, bool replace, Copied *copied, Error *err) {
    if (snapshot_check_tag(tag, err) < 0)
        return -1;
    if (!replace && access(snapshot_store(store, tag).folder, F_OK) == 0)
        return fail_exists(store, tag, err);
    AUTO_SWEEPER Sweeper sweeper = sweeper_start(store);
    CLEANUP(capture_close)
    Capture capture = CAPTURE(store, store_path(store, STORE_SNAPSHOTS), true);
    if (capture_jail(&capture, err) < 0)
        return -1;
    *copied = (Copied){{tag, time(NULL), capture.totals.files, capture.totals.bytes, NULL},
                       .config = capture.record.config};
    Store draft = snapshot_store(store, capture.draft.name);
    if (snapshot_write_info(capture.draft.folder, &copied->info, err) < 0 ||
        record_write(&draft, &capture.record, err) < 0 ||
        copy_flush(capture.draft.folder, err) < 0 ||
        give_tag(store, &capture.draft, tag, replace, err) < 0)
        return -1;
    events_add_one(store, &(JailEvent){.type = EVENT_SNAPSHOT, .action = "save", .tag = tag});
    return 0;
}

int snapshot_remove(const Store *store, const char *tag, Error *err) {
    if (snapshot_check_tag(tag, err) < 0)
        return -1;
    AUTO_SWEEPER Sweeper sweeper = sweeper_start(store);
    AUTO_CLOSE int pin = store_pin(store, err);
    if (pin < 0)
        return -1;
    const char *name = trash_name(store->arena);
    AUTO_CLOSE int snapshots = openat(pin, STORE_SNAPSHOTS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (snapshots < 0 || renameat(snapshots, tag, snapshots, name) < 0)
        return errno == ENOENT ? snapshot_fail_missing(store, tag, err)
                               : fail_errno(err, "cannot remove the snapshot \"%s\"", tag);
    int status = delete_untagged(snapshots, name, err);
    events_add_one(store, &(JailEvent){.type = EVENT_SNAPSHOT, .action = "remove", .tag = tag});
    return status < 0 ? fail_context(err, "the snapshot is removed, but some of its files remain")
                      : 0;
}
