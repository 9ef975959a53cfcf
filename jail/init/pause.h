// Pausing a jail that has no cgroup to freeze: init stops every process with SIGSTOP.
//
// A parent that saw its child stop would act on it, as a shell does. So parents are stopped before
// their children, and continued after them.
#pragma once

#include "jail/init/processes.h"

// `StoppedJail jail = {0}` is running.
typedef struct {
    bool is_stopped;
    Arena arena;
    Processes before; // the state before the pause; stopped processes stay stopped
} StoppedJail;

void pause_stop_processes(StoppedJail *jail);
// Does nothing if they are not stopped.
void pause_continue_processes(StoppedJail *jail);
