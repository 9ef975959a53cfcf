#include "jail/gateway/names.h"

#include "jail/base/memory.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

// How long a look-up is cached: long enough for the connections that follow a query, and too short
// to outlast a real TTL by much.
enum { FRESH_MS = 5000 };

static const Range synthetic_range = {SYNTHETIC_BASE, ADDRESS_BITS - 16};

void names_init(Names *names, const Policy *policy, Resolver *resolver) {
    *names = (Names){.policy = policy, .resolver = resolver};
    names->by_address = xcalloc(SYNTHETIC_COUNT, sizeof(NameEntry *));
    TAILQ_INIT(&names->entries);
}

void names_avoid_earlier(Names *names, unsigned generation) {
    // Steps of the golden ratio spread any number of starts evenly over the range.
    names->serial = generation * (SYNTHETIC_COUNT * 618U / 1000) % SYNTHETIC_COUNT;
}

bool address_is_synthetic(const Address *address) {
    return range_holds(&synthetic_range, address);
}

static NameEntry *touch(Names *names, NameEntry *entry) {
    TAILQ_REMOVE(&names->entries, entry, link);
    TAILQ_INSERT_HEAD(&names->entries, entry, link);
    return entry;
}

static NameEntry **holder_of(const Names *names, const Address *synthetic) {
    return &names->by_address[synthetic->bytes[14] << 8 | synthetic->bytes[15]];
}

static int compare_names(const void *left, const void *right) {
    return strcmp(left, right);
}

NameEntry *names_find(Names *names, const Address *synthetic) {
    NameEntry *entry = *holder_of(names, synthetic);
    return entry ? touch(names, entry) : NULL;
}

// Addresses are allocated round-robin from a range much larger than the table. So a cached address
// of an evicted name leads nowhere, rather than to another name.
static Address next_address(Names *names) {
    for (;;) {
        Address address = synthetic_range.base;
        names->serial = (names->serial + 1) % SYNTHETIC_COUNT;
        address.bytes[14] = (uint8_t)(names->serial >> 8);
        address.bytes[15] = (uint8_t)names->serial;
        if (!*holder_of(names, &address))
            return address;
    }
}

static NameEntry *make_room(Names *names) {
    if (names->count < MAX_NAMES) {
        names->count++;
        return xcalloc(1, sizeof(NameEntry));
    }
    NameEntry *oldest = TAILQ_LAST(&names->entries, NameList);
    while (oldest->pending) // at most MAX_LOOKUPS are pending
        oldest = TAILQ_PREV(oldest, NameList, link);
    TAILQ_REMOVE(&names->entries, oldest, link);
    tdelete(oldest, &names->by_name, compare_names);
    *holder_of(names, &oldest->synthetic) = NULL;
    names->has_forgotten = true;
    return oldest;
}

NameEntry *names_get(Names *names, const char *name) {
    NameEntry **known = tfind(name, &names->by_name, compare_names);
    if (known)
        return touch(names, *known);
    NameEntry *entry = make_room(names);
    *entry = (NameEntry){.names = names, .synthetic = next_address(names)};
    (void)snprintf(entry->name.text, sizeof entry->name.text, "%s", name);
    // If this fails, the name is just added again later.
    (void)tsearch(entry, &names->by_name, compare_names);
    *holder_of(names, &entry->synthetic) = entry;
    TAILQ_INSERT_HEAD(&names->entries, entry, link);
    return entry;
}

void waiter_cancel(Waiter *waiter) {
    if (waiter->link.le_prev)
        LIST_REMOVE(waiter, link);
    waiter->link.le_prev = NULL;
}

static void on_lookup(void *owner, const Lookup *lookup) {
    NameEntry *entry = owner;
    entry->lookup = *lookup;
    entry->fresh_until = clock_ms() + FRESH_MS;
    for (Waiter *waiter; (waiter = LIST_FIRST(&entry->waiters));) {
        waiter_cancel(waiter);
        waiter->done(waiter->owner, lookup);
    }
    entry->pending = false;
    entry->names->pending--;
}

void names_resolve(NameEntry *entry, Waiter *waiter) {
    Names *names = entry->names;
    const HostEntry *fixed = policy_host_entry(names->policy, entry->name.text);
    if (fixed) {
        waiter->done(waiter->owner, &(Lookup){LOOKUP_FOUND, {{fixed->address}, 1}});
    } else if (clock_ms() < entry->fresh_until) {
        Lookup copy = entry->lookup;
        waiter->done(waiter->owner, &copy);
    } else if (entry->pending) {
        LIST_INSERT_HEAD(&entry->waiters, waiter, link);
    } else if (names->pending == MAX_LOOKUPS) {
        waiter->done(waiter->owner, &(Lookup){.status = LOOKUP_NOT_TRIED});
    } else {
        LIST_INSERT_HEAD(&entry->waiters, waiter, link);
        entry->pending = true;
        names->pending++;
        resolver_lookup(names->resolver, entry->name.text, on_lookup, entry);
    }
}
