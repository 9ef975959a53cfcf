// Clients of release 0.1. They can stop the jail, and are told to upgrade for anything else.
#pragma once

#include "jail/supervisor/clients.h"

// Serves a connection's first packet, for which protocol_is_legacy() holds.
void legacy_answer(Client *client, Arena *arena, const Buffer *packet);
