#include "jail/launch/last_handback.h"

#include "jail/base/fd.h"
#include "jail/base/title.h"
#include "jail/kernel/caps.h"
#include "jail/kernel/id_maps.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/securebits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// Takes init's id, which owns nothing on the host, and no power beyond the jail's files.
static int enter_user_namespace(const Identity *ids, int process) {
    AUTO_CLOSE int users = openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
    if (users < 0 || setns(users, CLONE_NEWUSER) < 0 ||
        prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(ids->gid, ids->gid, ids->gid) < 0 ||
        setresuid(ID_OF_INIT, ID_OF_INIT, ID_OF_INIT) < 0)
        return -1;
    return prctl(PR_SET_DUMPABLE, 0);
}

// Writes 0 or an errno to `report` once it is ready.
static _Noreturn void become_janitor(const Plan *plan, const Ledger *ledger, pid_t init, int pidfd,
                                     int report) {
    sigset_t all;
    sigfillset(&all); // a service manager sends its SIGTERM to every process of the unit
    sigprocmask(SIG_BLOCK, &all, NULL);
    secrets_erase();
    title_replace("stockade-janitor");
    int process = id_maps_open_process(init);
    int mounts = process < 0 ? -1 : openat(process, "ns/mnt", O_RDONLY | O_CLOEXEC);
    bool is_ready = mounts >= 0 && setsid() > 0 && chdir("/") == 0 &&
                    enter_user_namespace(&plan->ids, process) == 0 &&
                    fd_close_from(0, (int[]){pidfd, mounts, report}, 3) == 0;
    int code = is_ready ? 0 : errno;
    (void)!fd_write_all(report, &code, sizeof code);
    close(report);
    // Init is the jail's last process to end.
    if (is_ready &&
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, -1)) > 0 &&
        ledger_changed_since(ledger, 0) && setns(mounts, CLONE_NEWNS) == 0 &&
        caps_hold_only(CAPS_OF_ROOT) == 0)
        (void)!handback_run(plan, ledger, false, &(Error){0});
    _exit(0);
}

pid_t last_handback_start(const Plan *plan, const Ledger *ledger, pid_t init, int pidfd,
                          Error *err) {
    int ends[2], code = ESRCH;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot create a pipe");
    AUTO_CLOSE int report = ends[0];
    pid_t janitor = fork();
    if (janitor == 0)
        become_janitor(plan, ledger, init, pidfd, ends[1]);
    fd_close(&ends[1]);
    if (janitor < 0 || fd_read(report, &code, sizeof code) < 0)
        code = errno;
    if (!code)
        return janitor;
    if (janitor > 0) {
        kill(janitor, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(janitor, NULL, 0));
    }
    errno = code;
    return fail_errno(err, "cannot start the process that hands the jail's files back");
}
