// The system call filter. Its rules are in seccomp_rules/, and are compiled with the build.
#pragma once

#include "jail/base/error.h"

// Needs no_new_privs.
int seccomp_apply(Error *err) MUST_CHECK;
