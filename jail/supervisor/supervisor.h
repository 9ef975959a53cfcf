// The supervisor of a named jail.
#pragma once

#include "jail/store/store.h"

// Runs the jail until it stops, and returns the exit status. Takes over `lock`, the store's.
//
// In the background, `waker` is a packet socket, which gets one Event: `ready`, with the Ended of
// the config's command if that could not start; or Ended alone, if the jail could not.
// In the foreground it is -1: the log also goes to stdout, systemd is notified, and the jail ends
// with the config's command.
//
// `woken` says that the caller did not create the jail, and only needs it to run again.
int supervisor_run(const Store *store, int lock, int waker, bool woken, Error *err) MUST_CHECK;
