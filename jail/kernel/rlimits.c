#include "jail/kernel/rlimits.h"

int rlimits_apply(const Plan *plan, Error *err) {
    for (size_t i = 0; i < plan->rlimit_count; i++)
        if (setrlimit(plan->rlimits[i].resource, &plan->rlimits[i].value) < 0)
            return fail_errno(err, "cannot set rlimits.%s", plan->rlimits[i].name);
    return 0;
}

void rlimits_lift_own(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}
