// Opens the gateway's sockets and hands them to it.
#include "jail/base/fd.h"
#include "jail/gateway/state.h"

int gateway_order(int orders, Order order, int fd) {
    CLEANUP(fds_close) Fds fds = {.items = {fd}, .count = fd >= 0};
    return packet_send(orders, &(char){(char)order}, 1, &fds);
}

static int hand_over(int orders, Order order, int fd, Error *err) {
    if (fd < 0)
        return fail_errno(err, "cannot open a socket for the network gateway");
    return gateway_order(orders, order, fd) < 0
               ? fail_errno(err, "cannot reach the network gateway")
               : 0;
}

int gateway_send_sockets(int orders, const Policy *policy, bool ipv6, Error *err) {
    static const Address dns_server = GATEWAY_ADDRESS, any_ipv4 = IPV4(0, 0, 0, 0),
                         any_ipv6 = {{0}};
    const Address *any = ipv6 ? &any_ipv6 : &any_ipv4;
    if (hand_over(orders, ORDER_DNS, socket_serve(&dns_server, DNS_PORT, SOCK_DGRAM), err) < 0 ||
        hand_over(orders, ORDER_LISTENER, socket_serve(any, DNS_PORT, SOCK_STREAM), err) < 0 ||
        hand_over(orders, ORDER_OBSERVER, observer_open(AF_INET, policy), err) < 0 ||
        (ipv6 && hand_over(orders, ORDER_OBSERVER, observer_open(AF_INET6, policy), err) < 0))
        return -1;
    for (size_t i = 0; i < policy->port_count; i++) {
        uint16_t port = policy->ports[i];
        if (port != DNS_PORT &&
            hand_over(orders, ORDER_LISTENER, socket_serve(any, port, SOCK_STREAM), err) < 0)
            return -1;
    }
    return 0;
}
