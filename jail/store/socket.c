#include "jail/store/socket.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/wire/control.h"
#include "jail/wire/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

// It lies in the jail's folder, so that every caller finds it, whatever its XDG_RUNTIME_DIR.
#define SOCKET_FILE "socket"

// An address holds only 107 bytes, so a long path goes through a descriptor of its folder.
static int bind_at(int socket, const char *folder, const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int handle = -1;
    if (strlen(folder) + strlen(name) + 2 > sizeof address.sun_path &&
        (handle = open(folder, O_PATH | O_CLOEXEC)) < 0)
        return -1;
    stpcpy(stpcpy(stpcpy(address.sun_path, handle < 0 ? folder : fd_path(handle).text), "/"), name);
    mode_t mask = umask(0077);
    int status = bind(socket, (struct sockaddr *)&address, sizeof address);
    umask(mask);
    return status;
}

// Some network file systems cannot hold a socket, but can hold a symlink to one.
static int bind_in_runtime_folder(const Store *store, int socket) {
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (!runtime || runtime[0] != '/')
        return -1;
    const char *name = arena_printf(store->arena, "stockade-%d.socket", getpid());
    const char *path = path_join(store->arena, runtime, name);
    unlink(path);
    return bind_at(socket, runtime, name) < 0 ? -1 : symlink(path, store_path(store, SOCKET_FILE));
}

int socket_listen(const Store *store, Error *err) {
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || (unlink(store_path(store, SOCKET_FILE)) < 0 && errno != ENOENT) ||
        (bind_at(listener, store->folder, SOCKET_FILE) < 0 &&
         bind_in_runtime_folder(store, listener) < 0) ||
        listen(listener, SOMAXCONN) < 0)
        return fail_errno(err, "cannot listen on %s", store_path(store, SOCKET_FILE));
    return fd_take(&listener);
}

void socket_unlink(const Store *store) {
    char target[PATH_MAX] = "";
    const char *path = store_path(store, SOCKET_FILE);
    if (readlink(path, target, sizeof target - 1) > 0)
        unlink(target);
    unlink(path);
}

// If the kernel does not say, the pid is -1, with errno.
static struct ucred peer_of(int connection) {
    struct ucred peer = {.pid = -1, .uid = (uid_t)-1};
    socklen_t size = sizeof peer;
    (void)getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer;
}

pid_t socket_peer(int connection) {
    return peer_of(connection).pid;
}

// The uid is not enough, since a jail runs under its owner's uid, but a jail is never in its
// supervisor's user namespace. The socket is normally hidden from jails. This check covers a jail
// that was started before the state folder existed.
static bool shares_user_namespace(pid_t pid) {
    static ino_t own;
    char path[48];
    struct stat namespace;
    if (!own && stat("/proc/self/ns/user", &namespace) == 0)
        own = namespace.st_ino;
    (void)snprintf(path, sizeof path, "/proc/%d/ns/user", pid);
    return stat(path, &namespace) == 0 && namespace.st_ino == own;
}

void socket_refuse(int connection, const Error *err) {
    Stockade__Failure failure = STOCKADE__FAILURE__INIT;
    PROTO_SET(&failure, code, protocol_failure_code(err->code));
    failure.message = (char *)err->text;
    Stockade__ClientReply reply = STOCKADE__CLIENT_REPLY__INIT;
    ONEOF_SET(&reply, STOCKADE__CLIENT_REPLY__BODY_FAILURE, failure, &failure);
    (void)!control_send(connection, &reply.base, NULL);
}

ino_t socket_inode(const Store *store) {
    struct stat status;
    AUTO_ARENA Arena arena = {0};
    const char *path = path_join(&arena, store->folder, SOCKET_FILE);
    return stat(path, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

int socket_accept(int listener) {
    AUTO_CLOSE int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client < 0)
        return -1;
    errno = 0;
    struct ucred peer = peer_of(client);
    if (peer.uid == geteuid() && shares_user_namespace(peer.pid))
        return fd_take(&client);
    Error err;
    if (!error_is_answer(errno))
        error_set_errno(&err, "the jail's supervisor cannot tell who is calling");
    else
        error_set(
            &err, EPERM,
            "the jail serves only its owner, in the user and pid namespaces that it was started "
            "from");
    socket_refuse(client, &err);
    errno = EPERM;
    return -1;
}
