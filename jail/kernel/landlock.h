// Landlock, as a second fence behind the mounts.
#pragma once

#include "jail/plan/plan.h"

// From inside the new root: allows reading only below it, and writing only to the plan's writable
// mounts. Does nothing if the plan has no Landlock. Needs no_new_privs.
int landlock_apply(const Plan *plan, Error *err) MUST_CHECK;
// For a command in a full jail: forbids creating and writing files in the mounts that count against
// the disk limit. Needs a plan with Landlock, and no_new_privs.
int landlock_forbid_growth(const Plan *plan, Error *err) MUST_CHECK;
