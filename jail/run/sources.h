// The work on mount sources that has to happen outside of the jail's namespaces.
#pragma once

#include "jail/plan/plan.h"

// Makes the folders that the plan creates. For root, also opens the user's sources and id-maps
// them. Fills `trees` with a detached mount or -1 for each of the plan's mounts, on failure too.
int sources_prepare(const Plan *plan, int *trees, Error *err) MUST_CHECK;
