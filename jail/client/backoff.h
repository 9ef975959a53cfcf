// When to try again for a lock that another process holds only while a jail starts or stops.
#pragma once

#include <stdint.h>

enum { BACKOFF_LIMIT_MS = 60000 };

// `Backoff backoff = {0}` is ready.
typedef struct {
    uint64_t began_ms, pause_ms;
} Backoff;

// The time of the next try, in clock_ms(), a little further off each time. Returns 0 once
// `limit_ms` have passed since the first call.
uint64_t backoff_next(Backoff *backoff, uint64_t limit_ms);
