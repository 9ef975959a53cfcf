// Spaces out a jail's calls of fallocate(), so that they take the disk about as fast as writing
// does, and the disk limit's watchdog can keep up. See kernel/seccomp_fallocate.h.
#pragma once

#include "jail/base/loop.h"

#include <linux/seccomp.h>

typedef struct {
    int listener;
    Watch timer;
    uint64_t next_turn_us; // on the clock of clock_ms()
    struct PacedCall *queue;
} FallocatePacer;

void pacer_open(FallocatePacer *pacer, Loop *loop, int listener);
// Lets the call go ahead, now or when its turn comes.
void pacer_add(FallocatePacer *pacer, const struct seccomp_notif *call);
