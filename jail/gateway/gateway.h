// The gateway: the process that serves a jail's DNS and carries its connections. It lives in the
// host's network namespace, and is handed sockets that live in others.
#pragma once

#include "jail/gateway/refusal.h"

// A packet to the gateway is one of these bytes.
typedef enum {
    ORDER_DNS = 'd',      // with the UDP socket that takes queries
    ORDER_LISTENER = 'l', // with a socket that takes the connections to one port of any address
    ORDER_OBSERVER = 'o', // with a raw socket that sees attempts on the other ports
    ORDER_PUBLISH = 'p',  // with the host's listener for the policy's next published port
    ORDER_START = 's',    // every socket has been sent
    ORDER_SYNC = 'y',     // deal with all that the jail has sent so far, then answer
} Order;

// A packet from it is a Refusal, or a byte that answers ORDER_SYNC.

typedef struct Gateway Gateway;

// Opens all that the gateway needs, so that it can be confined afterwards. `orders` leads to the
// supervisor, and `inside` to the jail's init.
Gateway *gateway_new(const Policy *policy, bool filtered, int orders, int inside, Error *err)
    MUST_CHECK;
enum { GATEWAY_UNDELIVERED = 1 };

// Returns once `orders` is closed: 0 when what the jail had sent has gone out, GATEWAY_UNDELIVERED
// if it gave up on some of that, and -1 on a failure.
int gateway_serve(Gateway *gateway) MUST_CHECK;

// The supervisor's side. Returns -1 with errno. It closes `fd`, unless that is -1.
int gateway_order(int orders, Order order, int fd) MUST_CHECK;
// In the namespace at the far end of the jail's link: opens the sockets there and hands them over.
int gateway_send_sockets(int orders, const Policy *policy, bool ipv6, Error *err) MUST_CHECK;

// In the jail's init: answers a request on `inside` for sockets in the jail's own namespace, with
// which the gateway reaches a published port. Returns false once the gateway is gone.
bool gateway_hand_over_sockets(int inside);
