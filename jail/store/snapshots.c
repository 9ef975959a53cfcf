// Finding and reading a jail's snapshots.
#include "jail/store/snapshots.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/store/trash.h"

#include "record.pb-c.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define INFO_FILE "snapshot.txtpb"

int snapshot_check_tag(const char *tag, Error *err) {
    enum { MAX_TAG = 128 };
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    size_t length = strspn(tag, allowed);
    if (length && length <= MAX_TAG && !tag[length] && tag[0] != '.' && tag[0] != '-')
        return 0;
    return fail(
        err, EINVAL,
        "\"%.200s\" cannot name a snapshot: a tag has 1 to %d ASCII letters, digits, \"_\", "
        "\".\" and \"-\", and does not start with \".\" or \"-\"",
        tag, MAX_TAG);
}

Store snapshot_store(const Store *store, const char *name) {
    const char *snapshots = store_path(store, STORE_SNAPSHOTS);
    return (Store){store->arena, store->name, snapshots, path_join(store->arena, snapshots, name)};
}

int snapshot_fail_missing(const Store *store, const char *tag, Error *err) {
    if (!record_stamp(store))
        return store_fail_missing(store, err);
    return fail_as(err, ERROR_SNAPSHOT_NOT_FOUND, ENOENT,
                   "the jail \"%s\" has no snapshot \"%s\"; `stockade inspect` lists those it has",
                   store->name, tag);
}

int snapshot_write_info(int folder, const SnapshotInfo *info, Error *err) {
    Stockade__Snapshot stored = STOCKADE__SNAPSHOT__INIT;
    PROTO_SET(&stored, format_version, SNAPSHOT_FORMAT_VERSION);
    PROTO_SET(&stored, created_at, info->created_at);
    PROTO_SET(&stored, files, info->files);
    PROTO_SET(&stored, bytes, info->bytes);
    AUTO_BUFFER Buffer text = {0};
    text_print(&text, &stored.base);
    AUTO_CLOSE int file = openat(folder, INFO_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 || fd_write_all(file, text.data, text.length) < 0
               ? fail_errno(err, "cannot write the snapshot's " INFO_FILE)
               : 0;
}

static int read_info(const Store *store, const char *tag, SnapshotInfo *info, Error *err) {
    AUTO_ARENA Arena arena = {0};
    AUTO_BUFFER Buffer text = {0};
    Store snapshot = snapshot_store(store, tag);
    const char *path = store_path(&snapshot, INFO_FILE);
    *info = (SnapshotInfo){.tag = tag};
    if (buffer_read_file(&text, AT_FDCWD, path, TEXT_MAX_SIZE) < 0)
        return fail_errno(err, "cannot read %s", path);
    TextSource source = {.name = path, .text = buffer_text(&text), .length = text.length};
    TextDocument document = text_document(&arena, &stockade__snapshot__descriptor);
    if (record_check_version(path, source.text, SNAPSHOT_FORMAT_VERSION, err) < 0 ||
        text_merge(&document, &source, err) < 0)
        return -1;
    const Stockade__Snapshot *stored = (const Stockade__Snapshot *)document.message;
    *info = (SnapshotInfo){tag, stored->created_at, stored->files, stored->bytes, NULL};
    return 0;
}

static int compare_snapshots(const void *left, const void *right) {
    const SnapshotInfo *first = left, *second = right;
    if (first->created_at != second->created_at)
        return first->created_at < second->created_at ? -1 : 1;
    return strcmp(first->tag, second->tag);
}

int snapshots_list(const Store *store, SnapshotInfo **items, size_t *count, Error *err) {
    const char *path = store_path(store, STORE_SNAPSHOTS);
    AUTO_CLOSEDIR DIR *listing = opendir(path);
    *items = NULL;
    *count = 0;
    if (!listing)
        return errno == ENOENT ? 0 : fail_errno(err, "cannot list %s", path);
    for (const struct dirent *entry; (entry = dir_next(listing));) {
        SnapshotInfo info;
        Error failure;
        if (entry->d_name[0] == '.')
            continue;
        if (read_info(store, arena_strdup(store->arena, entry->d_name), &info, &failure) < 0)
            info.error = arena_strdup(store->arena, failure.text);
        if (!info.error || faccessat(dirfd(listing), info.tag, F_OK, 0) == 0) // or removed just now
            ARENA_PUSH(store->arena, *items, *count, info);
    }
    if (errno)
        return fail_errno(err, "cannot list %s", path);
    if (*count)
        qsort(*items, *count, sizeof **items, compare_snapshots);
    return 0;
}

int snapshot_open(const Store *store, const char *tag, SnapshotInfo *info, Record *record,
                  int *image, Error *err) {
    enum { MOST_TRIES = 100 };
    if (snapshot_check_tag(tag, err) < 0)
        return -1;
    Store snapshot = snapshot_store(store, tag);
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        AUTO_CLOSE int folder = open(snapshot.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (folder < 0 && errno == ENOENT)
            return snapshot_fail_missing(store, tag, err);
        if (folder < 0 || TEMP_FAILURE_RETRY(flock(folder, LOCK_SH)) < 0)
            return fail_errno(err, "cannot open %s", snapshot.folder);
        bool is_read = read_info(store, tag, info, err) == 0 &&
                       record_read_from(store, snapshot.folder, record, err) == 0;
        AUTO_CLOSE int held = is_read ? record_hold_image(record) : -1;
        // If it was replaced or removed meanwhile, the two files may be those of the next one, and
        // its image may have been pruned.
        if (!fd_is_at(folder, AT_FDCWD, snapshot.folder))
            continue;
        if (!is_read && err->code == ENOENT)
            return fail(err, EBADMSG, "the snapshot %s is damaged: it lacks its record or its %s",
                        snapshot.folder, INFO_FILE);
        *image = fd_take(&held);
        return is_read ? fd_take(&folder) : -1;
    }
    return fail(err, EBUSY, "the snapshot \"%s\" keeps being replaced", tag);
}
