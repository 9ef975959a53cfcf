#include "jail/plan/disk.h"

#include "jail/base/path.h"

bool mount_is_kept_on_disk(const Plan *plan, const PlanMount *mount) {
    return mount->staged ? mount->layer || plan->layers_on_disk : mount->stored;
}

bool path_is_kept_on_disk(const Plan *plan, const char *path) {
    for (size_t i = plan->mount_count; i-- > 0;) {
        const PlanMount *mount = &plan->mounts[i];
        bool is_see_through = mount->kind == MOUNT_PIN || mount->kind == MOUNT_FOLDER;
        if (!is_see_through && path_below(mount->dst, path))
            return mount_is_kept_on_disk(plan, mount);
    }
    return false;
}

bool plan_limits_disk(const Plan *plan) {
    return plan->config->disk && (config_is_named(plan->config) || plan->layers_on_disk);
}
