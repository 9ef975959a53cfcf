// The launcher's own process.
#pragma once

#include "jail/base/error.h"
#include "jail/client/claim.h"

// Makes the process safe to work in, whatever state the caller left it in: a closed descriptor
// among 0 to 2 becomes /dev/null, and a failed write is an error instead of a fatal signal.
int self_prepare(Error *err) MUST_CHECK;

// Protects this program's file from the jail. A command can make the jail execute /proc/self/exe,
// and could then modify that file. Landlock prevents this. Without Landlock, this function
// re-executes a sealed in-memory copy with the same arguments, so call it before reading any input
// or changing anything.
int self_protect(char **argv, Error *err) MUST_CHECK;

// The client library does not look at its own process, so these pass that information in. The
// options wake an existing jail with its stored config, using this program and environment.
OpenOptions self_open_options(void);
mode_t self_umask(void);
