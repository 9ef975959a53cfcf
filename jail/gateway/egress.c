// Handles an outgoing connection from the jail: checks its destination against the policy,
// connects, and starts the relay.
#include "jail/gateway/dial.h"
#include "jail/gateway/proxy.h"
#include "jail/gateway/state.h"

#include <string.h>
#include <unistd.h>

typedef struct {
    Gateway *gateway;
    Name host; // a name or an address
    uint16_t port;
    Waiter waiter;
    Dial dial;
    Relay relay;
} Connection;

static Verdict judge_address(Gateway *gateway, const Address *address, uint16_t port,
                             Origin origin) {
    return policy_address(gateway->policy, address, port, origin,
                          routes_is_own(gateway->routes, address));
}

// `host` is a name, or an address that the jail gave.
static bool permits_host(Gateway *gateway, const char *host, uint16_t port) {
    Address address = {0};
    Verdict verdict = address_parse(host, strlen(host), &address)
                          ? judge_address(gateway, &address, port, ORIGIN_LITERAL)
                          : policy_name(gateway->policy, host, port);
    if (verdict != VERDICT_ALLOWED)
        gateway_report(gateway, host, port, cause_of(verdict), &address);
    return verdict == VERDICT_ALLOWED;
}

bool egress_permits(Gateway *gateway, const Address *address, uint16_t port, NameEntry **entry) {
    *entry = NULL;
    if (!address_is_synthetic(address))
        return permits_host(gateway, address_text(address).text, port);
    *entry = names_find(&gateway->names, address);
    if (!*entry && gateway->names.has_forgotten)
        gateway_report_cap(gateway, CAP_NAMES, MAX_NAMES);
    return *entry && permits_host(gateway, (*entry)->name.text, port);
}

// Checks a host named in an SNI or HTTP request. It may be a synthetic address, if the program
// resolved the name itself.
static bool permits_named(const Connection *connection, const char *host) {
    Address address;
    NameEntry *entry = NULL;
    if (address_parse(host, strlen(host), &address))
        return egress_permits(connection->gateway, &address, connection->port, &entry);
    return permits_host(connection->gateway, host, connection->port);
}

static bool admit(void *owner, const Head *head) {
    const Connection *connection = owner;
    // Cleartext HTTP/2 hides its host from us. Refuse it on the web ports, where one front end may
    // serve many sites. On other ports it is mostly gRPC, and is allowed.
    bool is_web = connection->port == HTTP_PORT || connection->port == HTTPS_PORT;
    if (head->state == HEAD_INCOMPLETE || head->state == HEAD_MALFORMED ||
        (head->state == HEAD_HTTP2 && is_web)) {
        gateway_report(connection->gateway, connection->host.text, connection->port,
                       REFUSED_UNREADABLE, NULL);
        return false;
    }
    for (size_t i = 0; i < head->host_count; i++)
        if (!permits_named(connection, head->hosts[i].text))
            return false;
    return true;
}

static void on_closed(void *owner) {
    Connection *connection = owner;
    waiter_cancel(&connection->waiter);
    dial_cancel(&connection->dial);
    free(connection);
}

static void on_dialed(void *owner, int fd) {
    Connection *connection = owner;
    if (fd == DIAL_PROXY_REFUSED)
        gateway_report(connection->gateway, connection->host.text, connection->port,
                       REFUSED_BY_PROXY, NULL);
    if (fd == DIAL_FAILED && connection->dial.tried == MAX_ADDRESSES)
        gateway_report_cap(connection->gateway, CAP_ADDRESSES, MAX_ADDRESSES);
    if (fd < 0)
        relay_abort(&connection->relay);
    else
        relay_attach(&connection->relay, OUTSIDE, fd);
}

static void on_proxy_found(void *owner, const Lookup *lookup) {
    Connection *connection = owner;
    if (lookup->status == LOOKUP_NOT_TRIED)
        gateway_report_cap(connection->gateway, CAP_LOOKUPS, MAX_LOOKUPS);
    dial_start(&connection->dial, &lookup->addresses, connection->gateway->policy->proxy.port);
}

static void dial_proxy(Connection *connection) {
    const Proxy *proxy = &connection->gateway->policy->proxy;
    proxy_write_request(&connection->dial.request, proxy, connection->host.text, connection->port);
    Lookup literal = {.addresses.count = 1};
    connection->waiter.done = on_proxy_found;
    if (address_parse(proxy->host, strlen(proxy->host), &literal.addresses.items[0]))
        on_proxy_found(connection, &literal);
    else
        names_resolve(names_get(&connection->gateway->names, proxy->host), &connection->waiter);
}

// With an upstream proxy, loopback and private addresses are still dialed directly, because the
// proxy would take them to mean its own network.
static void dial_checked(Connection *connection, const Addresses *addresses, Origin origin) {
    bool by_proxy = connection->gateway->policy->proxy.host && origin != ORIGIN_HOST_ENTRY;
    gateway_report_connection(connection->gateway, connection->host.text, connection->port);
    Addresses direct = {0};
    for (size_t i = 0; i < addresses->count; i++)
        if (!by_proxy || !address_is_public(&addresses->items[i]))
            addresses_add(&direct, &addresses->items[i]);
    if (by_proxy && !direct.count)
        dial_proxy(connection);
    else
        dial_start(&connection->dial, &direct, connection->port);
}

static void on_resolved(void *owner, const Lookup *lookup) {
    Connection *connection = owner;
    Gateway *gateway = connection->gateway;
    const char *name = connection->host.text;
    Origin origin = policy_host_entry(gateway->policy, name) ? ORIGIN_HOST_ENTRY : ORIGIN_RESOLVED;
    Addresses allowed = {0};
    const Address *refused = NULL;
    Verdict why = VERDICT_ALLOWED;
    for (size_t i = 0; i < lookup->addresses.count; i++) {
        const Address *address = &lookup->addresses.items[i];
        Verdict verdict = judge_address(gateway, address, connection->port, origin);
        if (verdict == VERDICT_ALLOWED) {
            addresses_add(&allowed, address);
        } else if (!refused) {
            refused = address;
            why = verdict;
        }
    }
    // With a proxy, one refused address refuses the name: the proxy resolves it again and might
    // pick any of them.
    if (refused && (!allowed.count || gateway->policy->proxy.host)) {
        gateway_report(gateway, name, connection->port, cause_of(why), refused);
        relay_abort(&connection->relay);
    } else if (lookup->status == LOOKUP_NOT_TRIED) { // a proxy would get the name unchecked
        gateway_report_cap(gateway, CAP_LOOKUPS, MAX_LOOKUPS);
        relay_abort(&connection->relay);
    } else {
        dial_checked(connection, &allowed, origin);
    }
}

static void open_connection(Gateway *gateway, int fd, const Address *address, uint16_t port,
                            NameEntry *entry) {
    Connection *connection = xcalloc(1, sizeof *connection);
    connection->gateway = gateway;
    connection->port = port;
    connection->waiter = (Waiter){.done = on_resolved, .owner = connection};
    dial_init(&connection->dial, &gateway->poller, on_dialed, connection);
    relay_open(&connection->relay, &gateway->relays, admit, on_closed, connection);
    relay_attach(&connection->relay, INSIDE, fd);
    if (entry) {
        connection->host = entry->name;
        names_resolve(entry, &connection->waiter);
    } else {
        memcpy(connection->host.text, address_text(address).text, sizeof(AddressText));
        dial_checked(connection, &(Addresses){{*address}, 1}, ORIGIN_LITERAL);
    }
}

static void take_connection(Gateway *gateway, int fd) {
    static const Address dns_server = GATEWAY_ADDRESS;
    Address address;
    uint16_t port = 0;
    NameEntry *entry = NULL;
    bool known = socket_local_end(fd, &address, &port) == 0;
    if (known && port == DNS_PORT && address_equal(&address, &dns_server)) {
        dns_serve_stream(gateway, fd);
    } else if (known && egress_permits(gateway, &address, port, &entry)) {
        open_connection(gateway, fd, &address, port, entry);
    } else {
        socket_reset_on_close(fd, true);
        close(fd);
    }
}

void egress_on_listener(void *owner, uint32_t events) {
    (void)events;
    enum { BATCH = 16 };
    const Listener *listener = owner;
    for (int i = 0, fd; i < BATCH && (fd = gateway_accept(listener)) >= 0; i++)
        take_connection(listener->gateway, fd);
}
