// Finds the hosts that the first bytes of a connection ask for. These are pure functions.
#pragma once

#include "jail/plan/policy.h"

enum { HEAD_MAX_SIZE = 65536 };

typedef enum {
    HEAD_UNDECIDED,  // it may yet be any protocol, and no server can act on it as TLS or HTTP
    HEAD_INCOMPLETE, // it is TLS or HTTP, and there is more to come
    HEAD_COMPLETE,   // `hosts` has all that it names; for another protocol, none
    HEAD_HTTP2,      // HTTP/2 without TLS, whose host is compressed
    HEAD_MALFORMED,  // servers could differ on which host it names
} HeadState;

typedef struct {
    HeadState state;
    Name hosts[2]; // names, or addresses as address_text() gives them
    size_t host_count;
} Head;

// With HEAD_MAX_SIZE bytes, the state is neither of the first two.
Head head_parse(const uint8_t *data, size_t length);

// The parts of head_parse(). Each gives HEAD_COMPLETE with no host for another protocol.
HeadState head_parse_tls(const uint8_t *data, size_t length, Head *head);
HeadState head_parse_http(const char *data, size_t length, Head *head);
bool head_add_host(Head *head, const char *text, size_t length);
