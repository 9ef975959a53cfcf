// Requests that wait while a client holds the jail still to copy its files. They are served, as if
// they had just arrived, once the last hold has ended.
#pragma once

#include "jail/supervisor/clients.h"

// Keeps the client's request, and takes over `packet` and `fds`.
void deferral_add(Client *client, Buffer *packet, Fds *fds);
// Keeps a signal for the command that a deferred `exec` is going to start.
void deferral_signal(Client *client, int signal);

typedef struct Deferred {
    Buffer packet;
    Fds fds;
    uint64_t signals; // bit 0 is signal 1
} Deferred;

// Gives the request back, and leaves the client idle.
Deferred deferral_take(Client *client);
void deferred_free(Deferred *request);
