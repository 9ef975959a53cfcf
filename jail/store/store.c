#include "jail/store/store.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/base/loop.h"
#include "jail/base/path.h"
#include "jail/kernel/quota.h"
#include "jail/plan/host.h"
#include "jail/stage/layer.h"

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
// The prefix of a folder that is being deleted. No jail's name starts with a dot.
#define TRASH ".removed-"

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

static bool is_at(int fd, const char *path) {
    struct stat open_file, named;
    return fstat(fd, &open_file) == 0 && stat(path, &named) == 0 &&
           open_file.st_ino == named.st_ino && open_file.st_dev == named.st_dev;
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
    if (!locked || !is_at(lock, path))
        return fail(err, EAGAIN,
                    "the jail \"%s\" is busy: another process holds its lock and does not answer",
                    store->name);
    return fd_take(&lock);
}

bool store_has_lock(const Store *store, int lock) {
    return is_at(lock, store_path(store, "lock"));
}

bool store_is_locked(const Store *store) {
    struct flock holder = {.l_type = F_WRLCK};
    AUTO_ARENA Arena arena = {0};
    AUTO_CLOSE int lock = open(path_join(&arena, store->folder, "lock"), O_RDONLY | O_CLOEXEC);
    return lock >= 0 && fcntl(lock, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
}

static int delete_folder(int jails, const char *name) {
    return folder_empty(jails, name, NULL) < 0 ? -1 : unlinkat(jails, name, AT_REMOVEDIR);
}

// Deletes the folders left by interrupted removals. One that is still locked is being deleted right
// now.
static void collect_trash(DIR *jails) {
    for (const struct dirent *entry; (entry = dir_next(jails));) {
        if (strncmp(entry->d_name, TRASH, strlen(TRASH)) != 0)
            continue;
        AUTO_CLOSE int folder = openat(dirfd(jails), entry->d_name, O_RDONLY | O_CLOEXEC);
        if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
            (void)delete_folder(dirfd(jails), entry->d_name);
    }
}

typedef struct {
    int *items;
    size_t count;
} Locks;

static void locks_release(Locks *locks) {
    while (locks->count)
        fd_close(&locks->items[--locks->count]);
}

// Locks every layer before the removal. An apply would take a half-deleted layer for deletions by
// the jail.
static int lock_layers(const Store *store, bool wait, Locks *locks, Error *err) {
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

static int remove_folder(const Store *store, Locks *locks, Error *err) {
    AUTO_CLOSEDIR DIR *jails = opendir(store->jails);
    AUTO_CLOSE int folder = open(store->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const char *trash =
        arena_printf(store->arena, TRASH "%d-%llx", getpid(), (unsigned long long)clock_ms());
    if (folder >= 0)
        (void)flock(folder, LOCK_EX | LOCK_NB);
    if (!jails || folder < 0 || renameat(AT_FDCWD, store->folder, dirfd(jails), trash) < 0)
        return fail_errno(err, "cannot remove %s", store->folder);
    locks_release(locks);
    quota_release(folder);
    if (delete_folder(dirfd(jails), trash) < 0 && errno != ENOENT)
        return fail_errno(err, "the jail is removed, but some of its files remain in %s/%s",
                          store->jails, trash);
    collect_trash(jails);
    return 0;
}

int store_remove(const Store *store, Error *err) {
    CLEANUP(locks_release) Locks locks = {0};
    return lock_layers(store, true, &locks, err) < 0 ? -1 : remove_folder(store, &locks, err);
}

int store_remove_unreviewed(const Store *store, bool dry_run, Error *err) {
    CLEANUP(locks_release) Locks locks = {0};
    if (lock_layers(store, false, &locks, err) < 0)
        return -1;
    return dry_run ? 0 : remove_folder(store, &locks, err);
}
