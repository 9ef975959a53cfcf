// Carries connections from the host's loopback to the jail's. Only a process in the jail's network
// namespace can make a socket there, so the jail's init makes them, one connection ahead.
#include "jail/base/fd.h"
#include "jail/gateway/state.h"

// In the order that they are tried. A server that listens on "localhost" may have taken either.
static const Address loopbacks[] = {IPV4(127, 0, 0, 1), {{[15] = 1}}};

enum { CONNECT_TIMEOUT_MS = 60000 };

typedef struct {
    Gateway *gateway;
    Relay relay;
    Source connecting;
    Fds sockets; // one for each of `loopbacks`
    size_t tried;
    uint16_t port;
} Visit;

bool gateway_lend_sockets(int inside) {
    AUTO_BUFFER Buffer request = {0};
    CLEANUP(fds_close) Fds fds = {0};
    if (packet_receive(inside, &request, &fds) <= 0)
        return false;
    fds_close(&fds);
    for (int fd; fds.count < COUNT(loopbacks) &&
                 (fd = socket_for(&loopbacks[fds.count], SOCK_STREAM)) >= 0;)
        fds.items[fds.count++] = fd;
    return packet_send(inside, NULL, 0, &fds) == 0;
}

static void watch_listeners(Gateway *gateway, uint32_t events) {
    for (size_t i = 0; i < gateway->published_count; i++)
        poller_watch(&gateway->poller, &gateway->published[i].source, events);
}

static void on_lent(void *owner, uint32_t events) {
    (void)events;
    Gateway *gateway = owner;
    AUTO_BUFFER Buffer nothing = {0};
    fds_close(&gateway->lent);
    if (packet_receive(gateway->inside.fd, &nothing, &gateway->lent) > 0)
        watch_listeners(gateway, EPOLLIN);
    else
        poller_close(&gateway->poller, &gateway->inside);
}

// If init is gone, on_lent() learns of it.
static void borrow_sockets(Gateway *gateway) {
    (void)!packet_send(gateway->inside.fd, NULL, 0, NULL);
}

void publish_start(Gateway *gateway) {
    gateway->inside.ready = on_lent;
    gateway->inside.owner = gateway;
    poller_watch(&gateway->poller, &gateway->inside, EPOLLIN);
    borrow_sockets(gateway);
}

static void on_closed(void *owner) {
    Visit *visit = owner;
    poller_close(&visit->gateway->poller, &visit->connecting);
    fds_close(&visit->sockets);
    free(visit);
}

static void try_next(Visit *visit) {
    Poller *poller = &visit->gateway->poller;
    while (visit->tried < visit->sockets.count) {
        size_t next = visit->tried++;
        poller_close(poller, &visit->connecting);
        visit->connecting.fd = fd_take(&visit->sockets.items[next]);
        if (socket_start_connect(visit->connecting.fd, &loopbacks[next], visit->port) < 0)
            continue;
        poller_watch(poller, &visit->connecting, EPOLLOUT);
        poller_set_timeout(poller, &visit->connecting, CONNECT_TIMEOUT_MS);
        return;
    }
    relay_abort(&visit->relay);
}

static void on_connect(void *owner, uint32_t events) {
    Visit *visit = owner;
    if (!events || !socket_did_connect(visit->connecting.fd, events & EPOLLHUP)) {
        try_next(visit);
        return;
    }
    poller_forget(&visit->gateway->poller, &visit->connecting);
    fds_close(&visit->sockets);
    relay_attach(&visit->relay, INSIDE, fd_take(&visit->connecting.fd));
}

void publish_on_listener(void *owner, uint32_t events) {
    (void)events;
    const Listener *listener = owner;
    Gateway *gateway = listener->gateway;
    // Another published port may have taken the sockets in this same turn.
    int fd = listener->source.registered & EPOLLIN ? gateway_accept(listener) : -1;
    if (fd < 0)
        return;
    Visit *visit = xcalloc(1, sizeof *visit);
    *visit = (Visit){.gateway = gateway, .sockets = gateway->lent, .port = listener->port};
    visit->connecting = (Source){.fd = -1, .ready = on_connect, .owner = visit};
    gateway->lent = (Fds){0};
    watch_listeners(gateway, 0);
    borrow_sockets(gateway);
    relay_open(&visit->relay, &gateway->relays, NULL, on_closed, visit);
    relay_attach(&visit->relay, OUTSIDE, fd);
    try_next(visit);
}
