// Waiting for a lock that another process holds only while a jail starts or stops.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// `Patience patience = {0}` is ready.
typedef struct {
    uint64_t deadline;
    unsigned pause_us;
} Patience;

// Pauses, a little longer each time. Returns false instead once it has been too long.
bool patience_wait(Patience *patience);
