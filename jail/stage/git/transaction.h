// Changing several files of the host's repository together, under git's own locks, so that the
// host's git may run at the same time.
#pragma once

#include "jail/base/buffer.h"
#include "jail/base/error.h"

#include <stdint.h>

typedef struct {
    const char *path;     // in git's folder
    const char *contents; // NULL removes the file
    size_t length;
    int64_t mtime; // 0: now
    bool appends;  // to a reflog: it takes no lock, and a failure is passed over
} GitWrite;

typedef struct {
    int folder;       // git's, on the host
    GitWrite *writes; // in their order
    size_t count;
    // Runs once all the locks are held. If it fails, nothing is written.
    int (*verify)(const void *owner, Error *err);
    const void *owner;
} GitTransaction;

// Does the work in a child process, which finishes even if the caller is killed. The index is
// unlocked last, so if the child is killed too, nobody can commit with an index that does not match
// the branch; see git_recover().
//
// Fails with the code EAGAIN if another process holds a lock.
int git_transact(const GitTransaction *transaction, Error *err) MUST_CHECK;

// Cleans up after a killed transaction: completes it if it had begun to write, and removes its
// locks. No other transaction may be running. Returns -1 with errno.
int git_recover(int folder) MUST_CHECK;

// Opens a file in git's folder for writing. Makes it and the folders above it as needed, with the
// owner and the access of git's folder, less `withheld`. Returns -1 with errno.
int git_create(int folder, const char *path, int flags, unsigned withheld) MUST_CHECK;
