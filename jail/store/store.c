#include "jail/store/store.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/base/path.h"
#include "jail/kernel/quota.h"
#include "jail/plan/host.h"
#include "jail/stage/layer.h"
#include "jail/store/parts.h"
#include "jail/store/trash.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sha2.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

// For a name over MAX_PLAIN_NAME, the folder is the name's start plus its hash. That is longer than
// any plain folder name, so the two cannot collide.
enum { MAX_NAME = 16384, MAX_PLAIN_NAME = 128, KEPT_START = 96 };

static int check_name(const char *name, Error *err) {
    if (!name[0] || strlen(name) > MAX_NAME)
        return fail(err, EINVAL, "a jail's name must have 1 to %d bytes", MAX_NAME);
    for (const char *at = name; *at; at++)
        if (*at == '/' || iscntrl((unsigned char)*at) || name[0] == '.')
            return fail(err, EINVAL,
                        "\"%s\" cannot name a jail: a name has no \"/\" or control character and "
                        "does not start with \".\"; a --var value may hold anything",
                        name);
    return 0;
}

static const char *folder_name(Arena *arena, const char *name) {
    char hash[SHA256_DIGEST_STRING_LENGTH];
    size_t length = strlen(name);
    if (length <= MAX_PLAIN_NAME)
        return name;
    return arena_printf(arena, "%.*s~%s", KEPT_START, name,
                        SHA256Data((const uint8_t *)name, length, hash));
}

static const char *jails_folder(Arena *arena, const char *state, Error *err) {
    if (!state && !(state = host_state_folder(arena))) {
        error_set(err, ENOTDIR,
                  "there is no home folder to keep named jails in; set STOCKADE_HOME");
        return NULL;
    }
    return path_join(arena, state, STATE_JAILS);
}

int store_locate(Arena *arena, const char *state, const char *name, Store *store, Error *err) {
    *store = (Store){.arena = arena, .name = name};
    if (check_name(name, err) < 0 || !(store->jails = jails_folder(arena, state, err)))
        return -1;
    store->folder = path_join(arena, store->jails, folder_name(arena, name));
    return 0;
}

int store_list(Arena *arena, Store **stores, size_t *count, Error *err) {
    const char *jails = jails_folder(arena, NULL, err);
    if (!jails)
        return -1;
    AUTO_CLOSEDIR DIR *listing = opendir(jails);
    if (!listing)
        return errno == ENOENT ? 0 : fail_errno(err, "cannot list %s", jails);
    for (const struct dirent *entry; (entry = dir_next(listing));) {
        const char *folder = path_join(arena, jails, entry->d_name);
        if (entry->d_name[0] != '.')
            ARENA_PUSH(arena, *stores, *count, (Store){arena, path_name(folder), jails, folder});
    }
    return errno ? fail_errno(err, "cannot list %s", jails) : 0;
}

const char *store_path(const Store *store, const char *file) {
    return path_join(store->arena, store->folder, file);
}

int store_fail_missing(const Store *store, Error *err) {
    error_set(err, ENOENT,
              "there is no jail named \"%s\"; `stockade start` or `exec --create` makes one",
              store->name);
    err->kind = ERROR_JAIL_NOT_FOUND;
    return -1;
}

// The folder must be writable by the user alone, because whoever can edit a record chooses what
// that jail may access.
static int check_jails_folder(const Store *store, bool create, Error *err) {
    struct stat status;
    if (create && stat(store->jails, &status) < 0) {
        AUTO_ARENA Arena arena = {0};
        AUTO_CLOSE int made = folder_make(host_path(&arena, store->jails).real, 0700);
        if (made < 0)
            return fail_errno(err, "cannot create the state folder %s", store->jails);
    }
    if (stat(store->jails, &status) < 0)
        return errno == ENOENT ? store_fail_missing(store, err)
                               : fail_errno(err, "cannot open %s", store->jails);
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return fail(err, EACCES,
                    "the state folder %s must belong to you, and be writable by you alone",
                    store->jails);
    return 0;
}

// This is an open file description lock, so a supervisor can inherit it without it ever being
// released.
int store_lock(const Store *store, bool create, Error *err) {
    if (check_jails_folder(store, create, err) < 0)
        return -1;
    if (create && mkdir(store->folder, 0700) < 0 && errno != EEXIST)
        return fail_errno(err, "cannot create %s", store->folder);
    const char *path = store_path(store, "lock");
    AUTO_CLOSE int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 && errno == ENOENT && !create)
        return store_fail_missing(store, err);
    if (lock < 0 && errno != ENOENT)
        return fail_errno(err, "cannot open %s", path);
    bool locked = lock >= 0 && fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
    if (lock >= 0 && !locked && errno != EAGAIN && errno != EACCES)
        return fail_errno(err, "cannot lock %s", path);
    // The last holder may have removed the folder since the file was opened.
    if (!locked || !fd_is_at(lock, AT_FDCWD, path))
        return fail(err, EAGAIN,
                    "the jail \"%s\" is busy: another process holds its lock and does not answer",
                    store->name);
    Error ignored; // `rm` must work all the same; a start meets the failure again, and tells
    (void)!parts_finish(store, &ignored);
    return fd_take(&lock);
}

bool store_has_lock(const Store *store, int lock) {
    return fd_is_at(lock, AT_FDCWD, store_path(store, "lock"));
}

bool store_is_locked(const Store *store) {
    struct flock holder = {.l_type = F_WRLCK};
    AUTO_ARENA Arena arena = {0};
    AUTO_CLOSE int lock = open(path_join(&arena, store->folder, "lock"), O_RDONLY | O_CLOEXEC);
    return lock >= 0 && fcntl(lock, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
}

void locks_release(Locks *locks) {
    while (locks->count)
        fd_close(&locks->items[--locks->count]);
}

// An apply would take a half-deleted layer for deletions by the jail.
int store_lock_layers(const Store *store, bool wait, Locks *locks, Error *err) {
    const char *layers = store_path(store, STORE_LAYERS);
    AUTO_CLOSEDIR DIR *listing = dir_open(AT_FDCWD, layers);
    if (!listing)
        return error_is_answer(errno) ? 0 : fail_errno(err, "cannot list %s", layers);
    for (const struct dirent *entry; (entry = dir_next(listing));) {
        int lock = layer_lock(path_join(store->arena, layers, entry->d_name), wait, err);
        if (lock < 0 && err->code == EAGAIN)
            return fail(err, EAGAIN, "its changes are under review");
        if (lock < 0 && !error_is_answer(err->code))
            return -1;
        ARENA_PUSH(store->arena, locks->items, locks->count, lock);
    }
    return errno ? fail_errno(err, "cannot list %s", layers) : 0;
}

static int open_folder(const Store *store) {
    return open(store->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int store_pin(const Store *store, Error *err) {
    if (check_jails_folder(store, false, err) < 0)
        return -1;
    for (;;) {
        AUTO_CLOSE int folder = open_folder(store);
        if (folder < 0 && errno == ENOENT)
            return store_fail_missing(store, err);
        if (folder < 0 || TEMP_FAILURE_RETRY(flock(folder, LOCK_SH)) < 0)
            return fail_errno(err, "cannot open %s", store->folder);
        if (fd_is_at(folder, AT_FDCWD, store->folder))
            return fd_take(&folder);
    }
}

// A lock on a byte of the folder, which unlike its flock can be tested without taking it.
int store_mark_copying(const Store *store) {
    int folder = open_folder(store);
    (void)fcntl(folder, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_len = 1});
    return folder;
}

bool store_is_copying(const Store *store) {
    struct flock holder = {.l_type = F_WRLCK, .l_len = 1};
    AUTO_CLOSE int folder = open_folder(store);
    return folder >= 0 && fcntl(folder, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
}

// Returns the folder with its flock, once nothing is copied from it, and locks its layers.
static int lock_for_removal(const Store *store, bool wait, Locks *layers, Error *err) {
    AUTO_CLOSE int folder = open_folder(store);
    if (folder < 0)
        return fail_errno(err, "cannot remove %s", store->folder);
    // NFS has no such lock on a folder.
    if (TEMP_FAILURE_RETRY(flock(folder, LOCK_EX | (wait ? 0 : LOCK_NB))) < 0 && errno == EAGAIN)
        return fail(err, EAGAIN, "its files are being copied");
    return store_lock_layers(store, wait, layers, err) < 0 ? -1 : fd_take(&folder);
}

// With `draft`, that folder among the jails takes its place.
static int remove_folder(const Store *store, bool wait, const char *draft, Error *err) {
    AUTO_LOCKS Locks layers = {0};
    AUTO_CLOSE int folder = lock_for_removal(store, wait, &layers, err);
    if (folder < 0)
        return -1;
    const char *trash =
        path_join(store->arena, store->jails, draft ? draft : trash_name(store->arena));
    if ((draft ? renameat2(AT_FDCWD, store->folder, AT_FDCWD, trash, RENAME_EXCHANGE)
               : rename(store->folder, trash)) < 0)
        return fail_errno(err, "cannot %s %s", draft ? "replace" : "remove", store->folder);
    locks_release(&layers);
    quota_release(folder);
    if (draft)
        return 0;
    if (trash_delete(AT_FDCWD, trash, err) < 0)
        return fail_context(err, "the jail is removed, but some of its files remain");
    trash_collect(store->jails);
    return 0;
}

int store_remove(const Store *store, Error *err) {
    return remove_folder(store, true, NULL, err);
}

int store_replace(const Store *store, const char *draft, Error *err) {
    return remove_folder(store, true, draft, err);
}

int store_remove_unreviewed(const Store *store, bool dry_run, Error *err) {
    if (!dry_run)
        return remove_folder(store, false, NULL, err);
    AUTO_LOCKS Locks layers = {0};
    AUTO_CLOSE int folder = lock_for_removal(store, false, &layers, err);
    return folder < 0 && err->code != ENOENT ? -1 : 0;
}
