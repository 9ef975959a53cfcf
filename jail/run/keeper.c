#include "jail/run/keeper.h"

#include "jail/base/fd.h"
#include "jail/base/title.h"
#include "jail/run/command.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int prepare(const Fds *fds, int report, Error *err) {
    int keep[PACKET_MAX_FDS + 1] = {report};
    for (size_t i = 0; i < fds->count; i++)
        keep[i + 1] = fds->items[i];
    title_replace("stockade-keeper");
    if (fd_close_from(STDERR_FILENO + 1, keep, fds->count + 1) < 0 || setsid() < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return fail_errno(err, "cannot set up the command's keeper");
    return 0;
}

// A failed send means that init is gone, and with it everything here.
static void keep(pid_t command, uint32_t job, int report) {
    int status = 0;
    for (pid_t child; (child = waitpid(-1, &status, WUNTRACED | __WALL)) > 0;) {
        if (child != command)
            continue;
        Stockade__Event event = STOCKADE__EVENT__INIT;
        Stockade__Ended ended = command_ended(status);
        PROTO_SET(&event, job, job);
        if (WIFSTOPPED(status)) {
            PROTO_SET(&event, stopped, true);
        } else {
            event.ended = &ended;
            command = 0;
        }
        (void)!control_send(report, &event.base, NULL);
    }
}

pid_t keeper_start(const Plan *plan, const Stockade__Request *request, Fds *fds, int report) {
    pid_t keeper = fork();
    if (keeper != 0)
        return keeper;
    Error err;
    if (prepare(fds, report, &err) == 0) {
        keep(command_start(plan, request, fds, report), request->job, report);
    } else {
        Stockade__Ended ended = control_failure(&err, EXIT_SETUP_FAILED);
        (void)!control_send_ended(report, request->job, &ended);
    }
    _exit(0);
}
