// What the WWW-Authenticate headers of a 401 ask for.
#pragma once

#include "jail/base/memory.h"

typedef struct {
    bool basic, bearer;
    const char *realm, *service, *scope; // of the Bearer challenge; each may be NULL
} Challenge;

// Adds one header's value to `challenge`. Other schemes and unknown parameters are skipped.
void challenge_parse(Arena *arena, const char *at, Challenge *challenge);
