#include "jail/kernel/tuning.h"

#include <sys/personality.h>
#include <sys/prctl.h>

int tuning_apply(const ConfigProcess *process, Error *err) {
    if (process->has_nice && setpriority(PRIO_PROCESS, 0, process->nice) < 0)
        return fail_errno(err, "cannot set the nice level to %d", process->nice);
    if (process->personality && personality(process->personality) < 0)
        return fail_errno(err, "cannot set the personality");
    if (process->no_tsc && prctl(PR_SET_TSC, PR_TSC_SIGSEGV) < 0)
        return fail_errno(err, "cannot disable the time-stamp counter");
    return 0;
}
