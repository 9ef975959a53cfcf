// Opens the gateway's sockets and hands them to it.
#include "jail/base/fd.h"
#include "jail/gateway/state.h"

int gateway_order(int orders, Order order, int fd) {
    return packet_send(orders, &order, sizeof order, &(Fds){.items = {fd}, .count = fd >= 0});
}

void gateway_sockets_add(GatewaySockets *sockets, Order order, int fd) {
    sockets->items = xrealloc(sockets->items, (sockets->count + 1) * sizeof *sockets->items);
    sockets->items[sockets->count++] = (GatewaySocket){order, fd};
}

int gateway_sockets_send(GatewaySockets *sockets, int orders) {
    for (; sockets->sent < sockets->count; sockets->sent++) {
        const GatewaySocket *next = &sockets->items[sockets->sent];
        if (gateway_order(orders, next->order, next->fd) < 0)
            return -1;
    }
    return 0;
}

void gateway_sockets_close(GatewaySockets *sockets) {
    for (size_t i = 0; i < sockets->count; i++)
        fd_close(&sockets->items[i].fd);
    free(sockets->items);
    *sockets = (GatewaySockets){0};
}

static int add(GatewaySockets *sockets, OrderKind kind, int fd, Error *err) {
    if (fd < 0)
        return fail_errno(err, "cannot open a socket for the network gateway");
    gateway_sockets_add(sockets, (Order){.kind = (uint16_t)kind}, fd);
    return 0;
}

int gateway_sockets_open(GatewaySockets *sockets, const Policy *policy, bool ipv6, Error *err) {
    static const Address dns_server = GATEWAY_ADDRESS, any_ipv4 = IPV4(0, 0, 0, 0),
                         any_ipv6 = {{0}};
    const Address *any = ipv6 ? &any_ipv6 : &any_ipv4;
    if (add(sockets, ORDER_DNS, socket_serve(&dns_server, DNS_PORT, SOCK_DGRAM), err) < 0 ||
        add(sockets, ORDER_LISTENER, socket_serve(any, DNS_PORT, SOCK_STREAM), err) < 0 ||
        add(sockets, ORDER_OBSERVER, observer_open(AF_INET, policy), err) < 0 ||
        (ipv6 && add(sockets, ORDER_OBSERVER, observer_open(AF_INET6, policy), err) < 0))
        return -1;
    for (size_t i = 0; i < policy->port_count; i++) {
        uint16_t port = policy->ports[i];
        if (port != DNS_PORT &&
            add(sockets, ORDER_LISTENER, socket_serve(any, port, SOCK_STREAM), err) < 0)
            return -1;
    }
    return 0;
}
