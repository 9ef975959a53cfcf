// Finds a jail's supervisor without its socket, for when that is lost or does not answer.
//
// The supervisor holds a POSIX lock on the empty file `pid`, and the kernel names a lock's holder.
// So the answer is never stale, as a number written to a file could be.
#pragma once

#include "jail/store/store.h"

// For the supervisor, once it has blocked its signals. Returns the descriptor to keep until exit.
int pid_claim(const Store *store, Error *err) MUST_CHECK;
// A pidfd of the supervisor. -1 if there is none, or it is of release 0.1, or it runs in a pid
// namespace that the caller cannot see.
int pid_open_supervisor(const Store *store);
