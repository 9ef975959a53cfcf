#include "jail/supervisor/listener.h"

#include "jail/base/fd.h"
#include "jail/store/socket.h"
#include "jail/supervisor/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

// With fewer descriptors than RESERVE left, idle connections make room for requests.
enum { ACCEPT_PAUSE_MS = 100, RESERVE = 32 };

// Accepts one client with the spare descriptor, only to tell it that descriptors have run out. Sets
// errno to EPERM if the client has been told.
static void turn_away(Server *server) {
    Error err;
    error_set_errno(&err, "the jail's supervisor cannot take the request");
    fd_close(&server->spare);
    int connection = socket_accept(server->listener.fd);
    int code = connection < 0 ? errno : EPERM;
    if (connection >= 0)
        socket_refuse(connection, &err);
    fd_close(&connection);
    // If writing this line opens the log, close it again, so that the spare gets its descriptor
    // back.
    bool log_was_open = server->drains.log.fd >= 0;
    drains_say_loss(&server->drains, LOSS_REQUEST, err.text);
    if (!log_was_open)
        fd_close(&server->drains.log.fd);
    server->spare = open("/", O_PATH | O_CLOEXEC);
    events_add(server->events, &(JailEvent){.type = EVENT_LIMIT, .limit = "open_files"});
    errno = code;
}

static void on_connection(void *owner, short revents) {
    (void)revents;
    Server *server = owner;
    if (server->spare < 0)
        server->spare = open("/", O_PATH | O_CLOEXEC);
    int connection = socket_accept(server->listener.fd);
    if (connection < 0 && (errno == EMFILE || errno == ENFILE)) {
        if (clients_close_idle(server))
            return;
        turn_away(server);
    }
    // If even that failed, pause accepting, or the readable listener would make the loop spin.
    // Clients wait in the backlog meanwhile.
    bool exhausted = connection < 0 && errno != EAGAIN && errno != EPERM;
    server->listener.events = exhausted ? 0 : POLLIN;
    server->listener.deadline = exhausted ? clock_ms() + ACCEPT_PAUSE_MS : 0;
    if (connection < 0)
        return;
    if (connection + RESERVE > getdtablesize())
        clients_close_idle(server);
    clients_add(server, connection, requests_serve);
}

static int listen_anew(Server *server, Error *err) {
    int listener = socket_listen(server->store, err);
    if (listener < 0)
        return -1;
    fd_close(&server->listener.fd);
    server->listener =
        (Watch){.fd = listener, .events = POLLIN, .ready = on_connection, .owner = server};
    server->socket_inode = socket_inode(server->store);
    return 0;
}

int listener_open(Server *server, Error *err) {
    if (listen_anew(server, err) < 0)
        return -1;
    loop_add(&server->loop, &server->listener);
    return 0;
}

void listener_restore(Server *server) {
    Error err;
    if (server->listener.fd < 0 || socket_inode(server->store) == server->socket_inode)
        return;
    drains_say(&server->drains, listen_anew(server, &err) < 0
                                    ? err.text
                                    : "the jail's socket was lost, and has been made again");
}

void listener_close(Server *server) {
    if (server->listener.fd >= 0 && socket_inode(server->store) == server->socket_inode)
        socket_unlink(server->store);
    loop_remove(&server->loop, &server->listener);
    fd_close(&server->listener.fd);
}
