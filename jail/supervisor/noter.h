// Takes a note of each staged layer (see jail/stage/note.h) as commands start and end, so that the
// jail's changes can be told from the host's. The delay to a command does not grow with the size of
// the layer.
//
// A small layer is noted on the spot. A large one is noted by a child process, which no command
// waits for. While the jail has no process, nothing can enter a layer, so the next command needs no
// note at all. A note that comes late or never only makes conflicts more likely.
#pragma once

#include "jail/base/loop.h"
#include "jail/plan/plan.h"

typedef struct {
    const Plan *plan; // NULL if the jail has no layer to note
    Watch watch;      // the child's pidfd, or the time for the next child
    pid_t child;
    uint64_t child_began_ms, child_took_ms, child_ended_ms;
    bool jail_is_empty;  // of processes
    bool has_callers;    // a command runs for which a client waits
    bool is_due;         // a child has to take another note
    bool child_sees_all; // the jail has been empty since the child began
    bool is_current;     // the jail is empty, and all in its layers is noted
} Noter;

// Call it once the jail is up. `Noter noter = {0}` accepts the other calls and does nothing.
void noter_open(Noter *noter, const Plan *plan, Loop *loop);
void noter_before_job(Noter *noter);
void noter_after_job(Noter *noter);
void noter_jail_emptied(Noter *noter);
void noter_close(Noter *noter);
