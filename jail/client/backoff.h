// Waiting for a lock that another process holds only while a jail starts or stops.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// `Backoff backoff = {0}` is ready.
typedef struct {
    uint64_t deadline;
    unsigned pause_us;
} Backoff;

// Pauses, a little longer each time. Returns false instead once it has been too long.
bool backoff_wait(Backoff *backoff);
