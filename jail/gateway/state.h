// What the parts of the gateway share.
#pragma once

#include "jail/base/packet.h"
#include "jail/gateway/gateway.h"
#include "jail/gateway/names.h"
#include "jail/gateway/relay.h"

// A socket that the supervisor has handed over.
typedef struct {
    Source source;
    Gateway *gateway;
    uint16_t port; // for a published port, the one in the jail
} Listener;

struct Gateway {
    const Policy *policy;
    GatewayOptions options;
    Poller poller;
    Names names;
    Relays relays;
    size_t max_relays;
    size_t dns_queries, dns_streams;
    struct nl_sock *routes;
    Source orders, inside;
    Listener *published;
    size_t published_count;
    Fds jail_sockets; // unconnected sockets in the jail, for the next connection to a published
                      // port
    uint64_t traffic_quiet_until; // no REPORT_TRAFFIC before this time
    bool sync_wanted, finishing;
};

// Tells the supervisor. `address` is for REFUSED_NOT_PUBLIC, and otherwise may be NULL.
void gateway_report(Gateway *gateway, const char *host, uint16_t port, RefusalCause cause,
                    const Address *address);
// Tells the supervisor that the gateway refused something because it reached a cap, whose value is
// `cap`.
void gateway_report_cap(Gateway *gateway, RefusalCause cause, size_t cap);
void gateway_report_connection(Gateway *gateway, const char *host, uint16_t port);
RefusalCause cause_of(Verdict verdict);
// Returns -1 if there is no connection, or no room for it.
int gateway_accept(const Listener *listener);

// Each is the `ready` of a Listener.
void egress_on_listener(void *owner, uint32_t events);
void observer_on_packet(void *owner, uint32_t events);
void dns_on_datagram(void *owner, uint32_t events);
void publish_on_listener(void *owner, uint32_t events);

// Takes over a TCP connection to the DNS port.
void dns_serve_stream(Gateway *gateway, int fd);
// Judges an attempt to connect, and reports a refusal. If the address stands for a name, `*entry`
// is the name's, and otherwise NULL.
bool egress_permits(Gateway *gateway, const Address *address, uint16_t port, NameEntry **entry);
// Takes over the host's listener for the jail's `port`.
void publish_add(Gateway *gateway, int fd, uint16_t port);

// A raw socket that gets each first packet of a TCP connection to a port without a listener.
int observer_open(int family, const Policy *policy) MUST_CHECK;

struct nl_sock *routes_open(Error *err) MUST_CHECK;
// Whether the host would deliver packets for the address to itself. If in doubt, true.
bool routes_is_own(struct nl_sock *routes, const Address *address);
