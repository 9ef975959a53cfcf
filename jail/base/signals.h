// Signals as events.
#pragma once

#include "jail/base/error.h"

// Both take a zero-terminated list.
void signals_block(const int *signals);
// Blocks them and returns a non-blocking signalfd for them.
int signals_open(const int *signals, Error *err) MUST_CHECK;
// The next pending signal, or 0.
int signals_next(int fd);

// Undoes whatever the caller did to the handling of signals, and blocks them all.
int signals_reset_and_block(Error *err) MUST_CHECK;
