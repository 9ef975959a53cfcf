// Strays are the processes of a named jail whose keeper has died, so that init has adopted them.
#pragma once

#include "jail/init/jobs.h"

// Kills them all, and returns whether there was any. Only the jail's init may call it.
bool strays_kill(const Jobs *jobs);
