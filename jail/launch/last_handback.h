// The handback (see init/handback.h) that follows the jail's end, however that comes about. It is
// the work of a janitor that outlives a killed supervisor. The janitor keeps the jail's mounts
// alive and walks those, so it reaches nothing that was hidden from the jail.
#pragma once

#include "jail/init/handback.h"

// Starts the janitor and returns its pid. It exits by itself once init, which `pidfd` refers to,
// is gone and the files are handed back. Call this while init waits for the supervisor.
pid_t last_handback_start(const Plan *plan, const Ledger *ledger, pid_t init, int pidfd, Error *err)
    MUST_CHECK;
