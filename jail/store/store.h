// Where a named jail is kept: STATE/jails/NAME/, with its record, lock, socket, log and files.
//
// Whoever holds the lock owns the folder: the supervisor for as long as it lives, or briefly a
// client that creates, replaces or removes the jail. The lock goes with the process, so nothing is
// ever stale. A jail exists exactly if its record does.
#pragma once

#include "jail/config/config.h"

typedef struct {
    Arena *arena;
    const char *name;
    const char *jails;  // STATE/jails
    const char *folder; // its last component stands for the name in host paths
} Store;

// Checks the name and works out the paths. Touches nothing. `state` NULL is the user's own.
int store_locate(Arena *arena, const char *state, const char *name, Store *store, Error *err)
    MUST_CHECK;
// The stores of all folders that may hold a jail. Their names are the folders'.
int store_list(Arena *arena, Store **stores, size_t *count, Error *err) MUST_CHECK;
// The path of a file in the store.
const char *store_path(const Store *store, const char *file);

// Takes the lock and returns its descriptor. Fails with the code EAGAIN if it is held, and with
// ENOENT if there is no folder and `create` is false. It finishes a restore that was killed.
int store_lock(const Store *store, bool create, Error *err) MUST_CHECK;
bool store_is_locked(const Store *store);
// False if the folder was deleted by hand since `lock` was taken. It may now be another jail's.
bool store_has_lock(const Store *store, int lock);

// Returns the folder with a shared flock, which keeps it from being removed while files are copied
// from it. Unlike the lock, it leaves the jail free to run.
int store_pin(const Store *store, Error *err) MUST_CHECK;
// Under the lock: until the descriptor is closed, others wait for the lock without a time limit,
// because a copy takes as long as it takes. Best effort; it may return -1.
int store_mark_copying(const Store *store);
bool store_is_copying(const Store *store);
// The file whose flock a restore holds, from before it stops the jail until it has started it
// again.
#define STORE_RESTORE_LOCK "restore-lock"

typedef struct {
    int *items;
    size_t count;
} Locks;

// Locks every layer that can be reviewed. Without `wait`, the code is EAGAIN if one is in use.
int store_lock_layers(const Store *store, bool wait, Locks *locks, Error *err) MUST_CHECK;
void locks_release(Locks *locks);
#define AUTO_LOCKS CLEANUP(locks_release)

// Under the lock: waits for any copy, diff, apply or discard, renames the folder away atomically,
// and then deletes it.
int store_remove(const Store *store, Error *err) MUST_CHECK;
// The same, but fails with the code EAGAIN rather than wait. With `dry_run` it only checks that.
int store_remove_unreviewed(const Store *store, bool dry_run, Error *err) MUST_CHECK;

// Under the lock: waits as store_remove() does, and has the folder trade names with a draft among
// the jails. See trash.h.
int store_replace(const Store *store, const char *draft, Error *err) MUST_CHECK;

// The error for a jail that does not exist. Returns -1, with the code ENOENT.
int store_fail_missing(const Store *store, Error *err);
