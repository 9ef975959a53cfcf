#include "jail/run/launch.h"

#include "jail/base/fd.h"
#include "jail/base/title.h"
#include "jail/kernel/mount.h"
#include "jail/kernel/namespaces.h"
#include "jail/kernel/netns.h"
#include "jail/kernel/rlimits.h"
#include "jail/run/confine.h"
#include "jail/run/control.h"
#include "jail/run/init.h"
#include "jail/run/sources.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// The supervisor's part of the set-up ends with an empty packet.
static int await_supervisor(int control, Error *err) {
    AUTO_BUFFER Buffer nothing = {0};
    Fds none;
    return packet_receive(control, &nothing, &none) > 0 ? 0
                                                        : fail(err, EPIPE, "the launcher is gone");
}

// One launch, from the clone to the drop of privilege.
static int build_jail(const Plan *plan, int *trees, int control, Error *err) {
    if (plan->ids.by_root ? await_supervisor(control, err) : namespaces_map_ids(&plan->ids, 0, err))
        return -1;
    if (mount_open_sources(plan, trees, err) < 0) {
        if (err->code == EPERM)
            namespaces_explain(err);
        return -1;
    }
    if (namespaces_settle(plan, err) < 0)
        return -1;
    // After the change of ids, which clears it. Should the launcher have died before, init finds
    // the control socket closed.
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno(err, "cannot tie the jail to its launcher");
    if (plan->own_network && netns_loopback_up(err) < 0)
        return -1;
    if (mount_build_root(plan, trees, err) < 0)
        return -1;
    return confine(plan, &control, 1, err);
}

static _Noreturn void become_init(const Plan *plan, int *trees, int control) {
    Error err;
    title_replace("stockade-init");
    if (build_jail(plan, trees, control, &err) == 0 && init_serve(plan, control, &err) == 0)
        _exit(0);
    Stockade__Ended ended = control_failure(&err, EXIT_SETUP_FAILED);
    (void)!control_send_ended(control, 0, &ended);
    _exit(EXIT_SETUP_FAILED);
}

static int start_init(const Plan *plan, int *trees, Jail *jail, Error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot create the control socket");
    jail->control = ends[0];
    AUTO_CLOSE int inner = ends[1];
    jail->init = namespaces_fork(plan, &jail->pidfd, err);
    if (jail->init == 0) {
        fd_close(&jail->control);
        become_init(plan, trees, inner);
    }
    if (jail->init < 0 || !plan->ids.by_root)
        return jail->init < 0 ? -1 : 0;
    if (namespaces_map_ids(&plan->ids, jail->init, err) < 0)
        return -1;
    return packet_send(jail->control, NULL, 0, NULL) < 0
               ? fail_errno(err, "cannot reach the jail's init")
               : 0;
}

int jail_launch(const Plan *plan, Jail *jail, Error *err) {
    *jail = (Jail){.init = -1, .pidfd = -1, .control = -1};
    rlimits_lift_own();
    AUTO_FREE int *trees = xcalloc(plan->mount_count, sizeof *trees);
    int status = sources_prepare(plan, trees, err);
    if (status == 0)
        status = start_init(plan, trees, jail, err);
    for (size_t i = 0; i < plan->mount_count; i++)
        fd_close(&trees[i]);
    if (status < 0)
        jail_close(jail);
    return status;
}

void jail_close(Jail *jail) {
    // The kernel lets PID 1 go only after every other process in its namespace.
    if (jail->init > 0) {
        kill(jail->init, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(jail->init, NULL, __WALL));
    }
    jail->init = -1;
    fd_close(&jail->pidfd);
    fd_close(&jail->control);
}
