// The system call filter. Its rules are in seccomp_rules/ and are compiled at build time.
#pragma once

#include "jail/plan/plan.h"

// Needs no_new_privs or CAP_SYS_ADMIN. With `pinned`, the processor affinity cannot be changed
// either. Sets `*listener` to the descriptor on which the calls arrive that the filter cannot
// judge. If there can be none, it is -1, and the filter refuses those calls.
int seccomp_apply(const Plan *plan, bool pinned, int *listener, Error *err) MUST_CHECK;
// Installs the network gateway's filter, which allows only a short list of calls.
int seccomp_apply_gateway(Error *err) MUST_CHECK;
// The same for the process that parses an image's layers. It binds only the calling thread.
int seccomp_apply_unpacker(Error *err) MUST_CHECK;
