// A janitor that deletes what a snapshot, restore or fork leaves if it is killed, and finishes a
// restore that was committed. Should it die too, the next such call or start does that.
#pragma once

#include "jail/store/store.h"

typedef struct {
    pid_t janitor;
    int lifeline; // open in every process that works for the call
} Sweeper;

// Also deletes what earlier calls have left. Best effort.
Sweeper sweeper_start(const Store *store);
void sweeper_dismiss(Sweeper *sweeper);
#define AUTO_SWEEPER CLEANUP(sweeper_dismiss)
