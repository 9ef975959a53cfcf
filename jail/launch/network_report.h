// What the two ways of watching a gateway share: network.c's for `run`, and network_observer.c's.
#pragma once

#include "jail/launch/network.h"

enum { NETWORK_SYNC_TIMEOUT_MS = 2000 };

#define NETWORK_DOWN "the network gateway has died, and the jail's network waits for a new one"

// Reads a new gateway's first packet.
int network_await_gateway(int channel, Error *err) MUST_CHECK;
// Reads any later one. False if the gateway is gone, or sent something that is not a valid report.
bool network_read_report(int channel, Report *report) MUST_CHECK;

void network_stop_observing(Network *network);
void network_free_observation(Network *network);
