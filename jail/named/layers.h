// The layers of a named jail's staged mounts, over the jail's life.
#pragma once

#include "jail/named/store.h"
#include "jail/plan/plan.h"

// For the supervisor, before the launch.
int layers_boot(const Plan *plan, Error *err) MUST_CHECK;

// For a client, before and after it has the jail do something. A note that cannot be taken only
// makes conflicts more likely, so this does not fail. Returns whether there is any layer.
bool layers_note(const Store *store);
