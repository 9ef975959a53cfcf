// Reading a named jail's events, which needs no supervisor.
#pragma once

#include "jail/store/store.h"

// Passes each line to `take`, oldest first, without its newline. A line may be torn, if the disk
// was full. With `follow`, goes on until the jail stops.
int events_read(const Store *store, bool follow,
                int (*take)(const char *line, size_t length, void *owner, Error *err), void *owner,
                Error *err) MUST_CHECK;
