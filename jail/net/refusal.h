// What the gateway refused, and bounded lists of that.
#pragma once

#include "jail/base/buffer.h"
#include "jail/plan/policy.h"

typedef enum {
    REFUSED_NO_RULE,
    REFUSED_DENIED,
    REFUSED_NOT_PUBLIC,
    REFUSED_UNREADABLE,
    REFUSED_BY_PROXY,
    REFUSED_CAUSE_COUNT,
} RefusalCause;

// Plain data, so that it crosses a socket intact.
typedef struct {
    Name host;       // a name or an address
    uint16_t port;   // 0: the name was refused when it was looked up
    uint16_t cause;  // a RefusalCause
    Address address; // for REFUSED_NOT_PUBLIC
} Refusal;

// Whether it is safe to use, although it comes from a process that parses the jail's bytes.
bool refusal_is_valid(const Refusal *refusal);
// The allow rule that would have let it through. It is empty if none would.
Endpoint refusal_remedy(const Refusal *refusal);
// Appends such as "refused example.com:22: no rule allows it".
void refusal_describe(Buffer *out, const Refusal *refusal);

enum { MAX_REFUSALS = 100 };

// `Refusals list = {0}` is empty and ready.
typedef struct {
    Refusal *items;
    size_t count;
    bool overflowed;
} Refusals;

// Returns false for a host and port that the list has already, and when it is full.
bool refusals_add(Refusals *list, const Refusal *refusal);
void refusals_free(Refusals *list);
