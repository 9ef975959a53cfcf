// What the jail's init tells the supervisor. Init runs inside the jail, so its packets are bounded
// and strictly decoded, and it can speak only of jobs that the supervisor has started.
#pragma once

#include "jail/supervisor/server.h"

// Waits until init has built the jail, and then serves its socket from the loop.
int init_events_open(Server *server, Error *err) MUST_CHECK;
