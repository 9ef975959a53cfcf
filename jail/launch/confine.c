#include "jail/launch/confine.h"

#include "jail/base/fd.h"
#include "jail/kernel/affinity.h"
#include "jail/kernel/caps.h"
#include "jail/kernel/landlock.h"
#include "jail/kernel/seccomp.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

static int replace_stdio(Error *err) {
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (null < 0 || dup2(null, fd) < 0)
            return fail_errno(err, "cannot open the jail's /dev/null");
    return 0;
}

int confine_process(const int *keep, size_t keep_count, Error *err) {
    // Keep none of the caller's descriptors, and leave its session to lose its controlling
    // terminal.
    if (replace_stdio(err) < 0)
        return -1;
    if (fd_close_from(STDERR_FILENO + 1, keep, keep_count) < 0)
        return fail_errno(err, "cannot close the caller's descriptors");
    if (setsid() < 0)
        return fail_errno(err, "cannot leave the caller's session");
    // Commands run under the same uid as this process. Being non-dumpable stops them from tracing
    // it or opening its memory and descriptors through /proc.
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno(err, "cannot forbid tracing");
    if (caps_drop_all(err) < 0)
        return -1;
    // Landlock and seccomp both need this, and it takes the power from setuid programs.
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(err, "cannot set no_new_privs");
    return 0;
}

int confine(const Plan *plan, bool pinned, const int *keep, size_t keep_count, int *listener,
            Error *err) {
    const ConfigProcess *process = &plan->config->process;
    AUTO_FREE int *kept = xcalloc(keep_count + process->fd_count, sizeof *kept);
    for (size_t i = 0; i < keep_count + process->fd_count; i++)
        kept[i] = i < keep_count ? keep[i] : process->fds[i - keep_count];
    if (confine_process(kept, keep_count + process->fd_count, err) < 0)
        return -1;
    if (process->max_cpus && affinity_restrict(process->max_cpus, err) < 0)
        return -1;
    if (pinned && affinity_restrict(plan->config->cpus, err) < 0)
        return -1;
    // seccomp comes last, because it refuses calls that the steps before it may need.
    return landlock_apply(plan, err) < 0 ? -1 : seccomp_apply(plan, pinned, listener, err);
}
