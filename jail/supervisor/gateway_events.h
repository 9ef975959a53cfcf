// What the network gateway tells the supervisor: it goes to the events, the log, and the results of
// the commands that are running.
#pragma once

#include "jail/supervisor/server.h"

void gateway_events_open(Server *server);
