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

static int leave_caller(const int *keep, size_t keep_count, Error *err) {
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
    return 0;
}

static int drop_privilege(Error *err) {
    if (caps_drop_all(err) < 0)
        return -1;
    // Landlock and seccomp both need this, and it takes the power from setuid programs.
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(err, "cannot set no_new_privs");
    return 0;
}

int confine_process(const int *keep, size_t keep_count, Error *err) {
    return leave_caller(keep, keep_count, err) < 0 ? -1 : drop_privilege(err);
}

// In a range, init needs root's capabilities to examine and remove every user's files, and to start
// a command as any user. Only CAP_SYS_ADMIN removes another user's System V segment, which the
// watchdog of a named jail may have to.
static int keep_powers_of_root(const Config *config, Error *err) {
    uint32_t held = CAPS_OF_ROOT;
    if (config->memory && config_is_named(config))
        held |= 1U << CAP_SYS_ADMIN;
    if (caps_limit_bounding_set(CAPS_OF_ROOT) < 0 || caps_hold_only(held) < 0)
        return fail_errno(err, "cannot drop the capabilities");
    return 0;
}

int confine(const Plan *plan, Fallbacks fallbacks, const int *keep, size_t keep_count,
            int *listener, Error *err) {
    const ConfigProcess *process = &plan->config->process;
    AUTO_FREE int *kept = xcalloc(keep_count + process->fd_count, sizeof *kept);
    for (size_t i = 0; i < keep_count + process->fd_count; i++)
        kept[i] = i < keep_count ? keep[i] : process->fds[i - keep_count];
    // Set-id programs work only without no_new_privs. Landlock and seccomp then need CAP_SYS_ADMIN,
    // so in a range the capabilities go after them.
    bool has_range = plan->ids.mode == IDS_RANGE;
    if (leave_caller(kept, keep_count + process->fd_count, err) < 0 ||
        (!has_range && drop_privilege(err) < 0))
        return -1;
    if (process->max_cpus && affinity_restrict(process->max_cpus, err) < 0)
        return -1;
    if (fallbacks.pinned && affinity_restrict(plan->config->cpus, err) < 0)
        return -1;
    // seccomp comes last, because it refuses calls that the steps before it may need.
    if (landlock_apply(plan, err) < 0 || seccomp_apply(plan, fallbacks, listener, err) < 0)
        return -1;
    return has_range ? keep_powers_of_root(plan->config, err) : 0;
}
