// Parses the jail's DNS queries and writes the replies. These are pure functions.
#pragma once

#include "jail/plan/policy.h"

enum { DNS_TYPE_A = 1, DNS_TYPE_AAAA = 28 };
enum { DNS_MAX_QUESTION = 12 + 255 + 4, DNS_MAX_REPLY = DNS_MAX_QUESTION + 16 };

typedef enum {
    DNS_IGNORE = -1, // not a query, so it gets no reply
    DNS_OK = 0,
    DNS_MALFORMED = 1,
    DNS_FAILED = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
} DnsCode;

typedef struct {
    uint8_t echo[DNS_MAX_QUESTION]; // the header and the question, which a reply repeats
    size_t echo_length;
    Name name;
    uint16_t type;
} DnsQuery;

// Returns DNS_OK for a question about a host name, and otherwise the code to reply with.
DnsCode dns_parse_query(const uint8_t *data, size_t length, DnsQuery *query);
// Returns the reply's length. `answer` is an IPv4 address, or NULL for no record.
size_t dns_write_reply(const DnsQuery *query, DnsCode code, const Address *answer,
                       uint8_t out[static DNS_MAX_REPLY]);
