// The host's own addresses. The kernel is asked each time, since they change while a jail lives.
#include "jail/gateway/state.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <netlink/netlink.h>
#include <string.h>

struct nl_sock *routes_open(Error *err) {
    struct nl_sock *routes = nl_socket_alloc();
    int status = routes ? nl_connect(routes, NETLINK_ROUTE) : -NLE_NOMEM;
    if (status < 0) {
        nl_socket_free(routes);
        error_set(err, EIO, "cannot ask for the host's addresses: %s", nl_geterror(status));
        return NULL;
    }
    nl_socket_disable_auto_ack(routes);
    return routes;
}

static bool says_local(const struct nlmsghdr *reply, int length) {
    if (length < (int)NLMSG_LENGTH(sizeof(struct rtmsg)))
        return true;
    if (reply->nlmsg_type == RTM_NEWROUTE)
        return ((const struct rtmsg *)NLMSG_DATA(reply))->rtm_type != RTN_UNICAST;
    // These say that the address has no route at all, as on a host that must use a proxy.
    int code = -((const struct nlmsgerr *)NLMSG_DATA(reply))->error;
    return code != ENETUNREACH && code != EHOSTUNREACH && code != EACCES && code != EINVAL &&
           code != EOPNOTSUPP;
}

static bool is_local(struct nl_sock *routes, const Address *address) {
    size_t skipped = address_is_ipv4(address) ? IPV4_OFFSET : 0, size = sizeof *address - skipped;
    struct {
        struct rtmsg route;
        struct rtattr destination;
        uint8_t bytes[sizeof(Address)];
    } request = {{.rtm_family = skipped ? AF_INET : AF_INET6, .rtm_dst_len = (uint8_t)(size * 8)},
                 {.rta_len = (unsigned short)RTA_LENGTH(size), .rta_type = RTA_DST},
                 {0}};
    memcpy(request.bytes, address->bytes + skipped, size);
    if (nl_send_simple(routes, RTM_GETROUTE, 0, &request, sizeof request - skipped) < 0)
        return true;
    struct sockaddr_nl sender;
    AUTO_FREE unsigned char *reply = NULL;
    int length = nl_recv(routes, &sender, &reply, NULL);
    return length <= 0 || sender.nl_pid || says_local((const struct nlmsghdr *)reply, length);
}

bool routes_is_own(struct nl_sock *routes, const Address *address) {
    Address carried = address_carried(address);
    return is_local(routes, address) ||
           (!address_equal(&carried, address) && is_local(routes, &carried));
}
