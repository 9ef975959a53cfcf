// Removing a named jail, but only if nobody uses it.
#pragma once

#include "jail/store/store.h"

// Removes the jail unless it is in use, or its last use is later than the Unix time `since`; then
// the code is EAGAIN. A call that races with this either keeps the jail or finds it gone, and is
// never cut short. With `dry_run` it only gives the answer.
int named_prune(const Store *store, int64_t since, bool dry_run, Error *err) MUST_CHECK;
