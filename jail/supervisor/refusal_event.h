// What the gateway refused, as an event.
#pragma once

#include "jail/gateway/refusal.h"
#include "jail/store/events.h"

// Adds `refused`, or `limit` for one of the gateway's caps.
void events_add_refusal(EventLog *log, const Refusal *refusal);
