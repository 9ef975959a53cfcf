// The host's ends of a jail's published ports.
#pragma once

#include "jail/launch/network.h"

// Listens on each port that has no listener yet, and adds those to the network's `sockets`. If any
// is left without, it fails with the first one's cause.
int network_ports_listen(Network *network, Error *err) MUST_CHECK;
// A warning for each port that has no listener.
Strings network_ports_warnings(const Network *network, Arena *arena);
