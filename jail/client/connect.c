#include "jail/client/connect.h"

#include "jail/base/buffer.h"
#include "jail/base/fd.h"
#include "jail/store/pid.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

// An address holds only 107 bytes, so a long path goes through a descriptor of its folder.
static int connect_in(int connection, const char *folder) {
    static const char name[] = "/socket";
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int handle = -1;
    if (strlen(folder) + sizeof name > sizeof address.sun_path &&
        (handle = open(folder, O_PATH | O_CLOEXEC)) < 0)
        return -1;
    stpcpy(stpcpy(address.sun_path, handle < 0 ? folder : fd_path(handle).text), name);
    return connect(connection, (struct sockaddr *)&address, sizeof address);
}

int supervisor_connect(const Store *store, pid_t *supervisor, Error *err) {
    AUTO_CLOSE int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0 || connect_in(connection, store->folder) < 0) {
        if (errno == EAGAIN) {
            supervisor_fail_unresponsive(store, err);
            err->code = EAGAIN;
            return -1;
        }
        if (errno == ENOENT)
            errno = ECONNREFUSED;
        return fail_errno(err, "cannot reach the jail \"%s\"", store->name);
    }
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return fail_errno(err, "cannot tell who runs the jail \"%s\"", store->name);
    if (peer.uid != geteuid())
        return fail(err, EACCES, "the jail \"%s\" belongs to another user", store->name);
    *supervisor = peer.pid;
    return fd_take(&connection);
}

bool supervisor_ask_to_listen(const Store *store) {
    AUTO_CLOSE int pidfd = pid_open_supervisor(store);
    return pidfd >= 0 && syscall(SYS_pidfd_send_signal, pidfd, SIGUSR1, NULL, 0) == 0;
}

bool supervisor_is_suspended(const Store *store) {
    enum { MOST_BYTES = 1 << 20 };
    static const char pid_key[] = "\nPid:\t";
    AUTO_ARENA Arena arena = {0};
    AUTO_BUFFER Buffer info = {0};
    AUTO_BUFFER Buffer status = {0};
    AUTO_CLOSE int pidfd = pid_open_supervisor(store);
    if (pidfd < 0 ||
        buffer_read_file(&info, AT_FDCWD, arena_printf(&arena, "/proc/self/fdinfo/%d", pidfd),
                         MOST_BYTES) < 0)
        return false;
    const char *line = strstr(buffer_text(&info), pid_key);
    long pid = line ? strtol(line + strlen(pid_key), NULL, 10) : 0;
    if (pid <= 0 || buffer_read_file(&status, AT_FDCWD,
                                     arena_printf(&arena, "/proc/%ld/status", pid), MOST_BYTES) < 0)
        return false;
    return strcasestr(buffer_text(&status), "\nState:\tT") != NULL; // "t" is a debugger's stop
}

int supervisor_fail_unresponsive(const Store *store, Error *err) {
    return fail_as(err, ERROR_UNRESPONSIVE, ETIMEDOUT,
                   "the supervisor of the jail \"%s\" does not answer; `stockade stop` ends it",
                   store->name);
}

int supervisor_fail_not_running(const Store *store, Error *err) {
    return fail_as(err, ERROR_NOT_RUNNING, ESRCH, "the jail \"%s\" is not running", store->name);
}
