// Starting a named jail and waiting until it is up, for a program that does one thing at a time.
#pragma once

#include "jail/client/claim.h"

// Starts the jail unless it runs. If `owner` is not 0, the jail stops when that process exits.
// If the config's command cannot start, this fails with its exit status in `*exit_code`.
int named_start(const Store *store, const OpenOptions *options, pid_t owner, int *exit_code,
                Error *err) MUST_CHECK;
// For a caller that wants to be the supervisor. `*lock` is the store's, or -1 if the jail runs.
int named_claim(const Store *store, const OpenOptions *options, int *lock, Error *err) MUST_CHECK;
