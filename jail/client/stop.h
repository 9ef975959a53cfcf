// Stopping and removing named jails.
#pragma once

#include "jail/store/store.h"

// Stops the supervisor at the end of a connection and waits for that. An ephemeral jail stays:
// removing it is the caller's to decide.
int named_halt(int connection, uint64_t grace_ms, Error *err) MUST_CHECK;
// Stops the jail if it runs, and returns the store's lock, which keeps it stopped.
int named_stop_and_lock(const Store *store, uint64_t grace_ms, Error *err) MUST_CHECK;
int named_stop(const Store *store, uint64_t grace_ms, Error *err) MUST_CHECK;
int named_remove(const Store *store, uint64_t grace_ms, Error *err) MUST_CHECK;
