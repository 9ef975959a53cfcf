#include "jail/launch/network_ports.h"

#include "jail/base/fd.h"
#include "jail/gateway/sockets.h"

#include <errno.h>
#include <string.h>

static void listen_on(Network *network, HostPort *port) {
    static const Address loopback = IPV4(127, 0, 0, 1);
    Address bound;
    AUTO_CLOSE int listener = socket_serve(&loopback, port->host_port, SOCK_STREAM);
    port->listens = listener >= 0 && socket_local_end(listener, &bound, &port->host_port) == 0;
    port->error = port->listens ? 0 : errno;
    if (port->listens)
        gateway_sockets_add(&network->sockets, (Order){ORDER_PUBLISH, port->port},
                            fd_take(&listener));
}

int network_ports_listen(Network *network, Error *err) {
    // Bind the explicit port numbers first. Otherwise the kernel might pick one of them for an
    // entry that asks for any free port.
    for (int any_port = 0; any_port <= 1; any_port++)
        for (size_t i = 0; i < network->port_count; i++)
            if (!network->ports[i].listens && (network->ports[i].host_port == 0) == any_port)
                listen_on(network, &network->ports[i]);
    for (size_t i = 0; i < network->port_count; i++) {
        errno = network->ports[i].error;
        if (errno)
            return fail_errno(err, "cannot publish on 127.0.0.1:%u", network->ports[i].host_port);
    }
    return 0;
}

Strings network_ports_warnings(const Network *network, Arena *arena) {
    Strings warnings = {0};
    for (size_t i = 0; i < network->port_count; i++) {
        const HostPort *port = &network->ports[i];
        if (port->error)
            ARENA_PUSH(arena, warnings.items, warnings.count,
                       arena_printf(arena,
                                    "cannot publish on 127.0.0.1:%u: %s; the jail runs without "
                                    "that port until it is free",
                                    port->host_port, strerror(port->error)));
    }
    return warnings;
}
