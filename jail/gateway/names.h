// The names that the jail has been given addresses for, and what they last resolved to.
#pragma once

#include "jail/gateway/resolver.h"
#include "jail/plan/policy.h"

// Past this many, the name that has gone unused longest is forgotten.
enum { MAX_NAMES = 4096, MAX_LOOKUPS = 256 };

typedef struct NameEntry NameEntry;

// Someone who waits for a look-up. A zeroed one is not waiting.
typedef struct Waiter {
    void (*done)(void *owner, const Lookup *lookup);
    void *owner;
    LIST_ENTRY(Waiter) link;
} Waiter;

struct NameEntry {
    Name name;         // first, so that the entry is its own key
    Address synthetic; // what stands for the name in the jail
    struct Names *names;
    Lookup lookup;
    uint64_t fresh_until;
    bool pending;
    LIST_HEAD(, Waiter) waiters;
    TAILQ_ENTRY(NameEntry) link;
};

typedef struct Names {
    const Policy *policy;
    Resolver *resolver;
    TAILQ_HEAD(NameList, NameEntry) entries; // the latest used first
    void *by_name;                           // a tsearch() tree of the entries
    NameEntry **by_address;                  // by the last two bytes of `synthetic`
    size_t count, pending;
    uint32_t serial;
    bool has_forgotten;
} Names;

void names_init(Names *names, const Policy *policy, Resolver *resolver);
// For a gateway that replaces `generation` earlier ones: starts allocating far from their synthetic
// addresses, which programs in the jail may have cached.
void names_avoid_earlier(Names *names, unsigned generation);
// Adds the name if it is new. Any later call may evict the entry, unless it is being looked up.
NameEntry *names_get(Names *names, const char *name);
// For an address that address_is_synthetic() accepts. NULL if it stands for no name.
NameEntry *names_find(Names *names, const Address *synthetic);
bool address_is_synthetic(const Address *address);

// Calls the waiter once, perhaps before it returns. A `host` entry in the config takes precedence
// over the resolver.
void names_resolve(NameEntry *entry, Waiter *waiter);
void waiter_cancel(Waiter *waiter);
