// The launcher's own process.
#pragma once

#include "jail/base/error.h"
#include "jail/client/claim.h"

// Makes the process safe to work in, whatever state the caller left it in: a closed descriptor
// among 0 to 2 becomes /dev/null, and a failed write is an error instead of a fatal signal.
int self_prepare(Error *err) MUST_CHECK;

// A command can make the jail execute /proc/self/exe, which is this program, and could then change
// its file. Landlock refuses that. Where there is none, this executes a sealed copy in memory with
// the same arguments, so call it before anything is read or done.
int self_protect(char **argv, Error *err) MUST_CHECK;

// The client library reads nothing of its process, so these tell it about this one.
// Options that wake a jail as it exists, with this program and its variables.
OpenOptions self_open_options(void);
mode_t self_umask(void);
