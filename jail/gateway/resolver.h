// Resolves names with the host's configuration: its hosts file first, then DNS through c-ares.
#pragma once

#include "jail/gateway/poller.h"
#include "jail/gateway/sockets.h"

typedef enum {
    LOOKUP_FOUND,
    LOOKUP_NO_SUCH_NAME,
    LOOKUP_FAILED,
    LOOKUP_NOT_TRIED, // too many were in progress
} LookupStatus;

typedef struct {
    LookupStatus status;
    Addresses addresses;
} Lookup;

typedef struct Resolver Resolver;

// Opens every file that it will need.
Resolver *resolver_new(Poller *poller, Error *err) MUST_CHECK;

// Calls `done` once, perhaps before it returns. No search domain is added: the name that was
// checked is the name that is asked for.
void resolver_lookup(Resolver *resolver, const char *name,
                     void (*done)(void *owner, const Lookup *lookup), void *owner);

// Adds the addresses that the text of a hosts file gives a name.
void hosts_file_find(const char *text, size_t length, const char *name, Addresses *found);
