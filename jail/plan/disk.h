// Which of a jail's mounts keep their files in stockade's own folders on the host's disk, and so
// count against the disk limit.
#pragma once

#include "jail/plan/plan.h"

bool mount_is_kept_on_disk(const Plan *plan, const PlanMount *mount);
// For an absolute path in the jail, without symlinks.
bool path_is_kept_on_disk(const Plan *plan, const char *path);
// Whether the jail has a disk limit, and anything for it to limit.
bool plan_limits_disk(const Plan *plan);
