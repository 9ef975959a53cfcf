// The system call filter. Its rules are in seccomp_rules/, and are compiled with the build.
#pragma once

#include "jail/base/error.h"

// Needs no_new_privs. With `pinned`, the processor affinity cannot be changed either.
int seccomp_apply(bool pinned, Error *err) MUST_CHECK;
// The same, with the much shorter list of calls that the network gateway may make.
int seccomp_apply_gateway(Error *err) MUST_CHECK;
// The same for the process that parses an image's layers. It binds only the calling thread.
int seccomp_apply_unpacker(Error *err) MUST_CHECK;
