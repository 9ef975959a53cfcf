#include "jail/stage/host_lock.h"

#include "jail/base/fd.h"
#include "jail/base/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WAIT_MINUTES = 10, PAUSE_US = 5000 };

static int lock_folder(Arena *arena, const char *path, int operation, HostLock *lock, Error *err) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) // a folder that this user cannot list cannot be staged by them either
        return error_is_answer(errno) ? 0 : fail_errno(err, "cannot lock %s", path);
    ARENA_PUSH(arena, lock->fds, lock->count, folder);
    uint64_t deadline = clock_ms() + (uint64_t)WAIT_MINUTES * 60 * 1000;
    while (flock(folder, operation | LOCK_NB) < 0) {
        if (errno == EBADF) // NFS has no exclusive lock on a folder
            return 0;
        if (errno != EWOULDBLOCK)
            return fail_errno(err, "cannot lock %s", path);
        if (clock_ms() > deadline)
            return fail(err, EBUSY,
                        "another process has held a lock on %s for %d minutes; `lslocks` names it",
                        path, WAIT_MINUTES);
        usleep(PAUSE_US);
    }
    return 0;
}

// Locks are always taken from the top down, which rules out deadlock. Parent folders that are
// sticky or have another owner, such as /tmp and /home, are skipped, because any user could block
// us by locking them.
int host_lock_take(Arena *arena, const char *folder, HostLock *lock, Error *err) {
    struct stat own, above;
    if (stat(folder, &own) < 0)
        return fail_errno(err, "cannot examine %s", folder);
    for (const char *end = folder; (end = strchr(end + 1, '/'));) {
        const char *path = arena_strndup(arena, folder, (size_t)(end - folder));
        if (stat(path, &above) == 0 && above.st_uid == own.st_uid && !(above.st_mode & S_ISVTX) &&
            lock_folder(arena, path, LOCK_SH, lock, err) < 0)
            return -1;
    }
    return lock_folder(arena, folder, LOCK_EX, lock, err);
}

void host_lock_release(HostLock *lock) {
    while (lock->count)
        fd_close(&lock->fds[--lock->count]);
}
