#include "jail/store/pid.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PID_FILE "pid"

int pid_claim(const Store *store, Error *err) {
    const char *path = store_path(store, PID_FILE);
    // Start with a new file. The previous supervisor releases the store's lock just before it
    // exits, and may still hold its lock on the old one.
    (void)unlink(path);
    AUTO_CLOSE int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || fcntl(file, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return fail_errno(err, "cannot lock %s", path);
    return fd_take(&file);
}

static pid_t lock_holder(int file) {
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

int pid_open_supervisor(const Store *store) {
    AUTO_ARENA Arena arena = {0};
    AUTO_CLOSE int file = open(path_join(&arena, store->folder, PID_FILE), O_RDONLY | O_CLOEXEC);
    pid_t pid = file < 0 ? 0 : lock_holder(file);
    AUTO_CLOSE int pidfd = pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    // If the holder is still the same, its number was not reused before the pidfd was opened.
    return pidfd >= 0 && lock_holder(file) == pid ? fd_take(&pidfd) : -1;
}
