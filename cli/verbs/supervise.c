// Not for users: how a client starts a supervisor in the background.
#include "cli/verbs.h"

#include "jail/client/wake.h"
#include "jail/supervisor/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>

static const OptionGroup supervise_options = {
    NULL, (const Option[]){
              {"woken", 0, "", "the caller found the jail stopped, and did not create it", ""},
              {.name = ""},
          }};

static int supervise(const Arguments *arguments, Error *err) {
    Store store;
    prctl(PR_SET_NAME, "stockade");
    if (fcntl(SUPERVISOR_LOCK_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(SUPERVISOR_WAKER_FD, F_SETFD, FD_CLOEXEC) < 0)
        return fail_errno(err, "supervise is internal; use `stockade start --foreground`");
    // The plan finds the state folder through STOCKADE_HOME in order to hide it. A relative value
    // would be wrong in this process's working directory, so set the absolute one.
    if (setenv("STOCKADE_HOME", arguments->operands.items[0], 1) < 0)
        return fail_errno(err, "cannot set STOCKADE_HOME");
    if (store_locate(arguments->arena, arguments->operands.items[0], arguments->operands.items[1],
                     &store, err) < 0)
        return -1;
    return supervisor_run(&store, SUPERVISOR_LOCK_FD, SUPERVISOR_WAKER_FD,
                          option_value(arguments, "woken"), err);
}

const Verb supervise_verb = {
    .name = "supervise",
    .usage = "[--woken] STATE NAME",
    .details = "Internal: stockade runs this to start a jail's supervisor.",
    .groups = {&supervise_options},
    .least_operands = 2,
    .most_operands = 2,
    .launches = true,
    .run = supervise,
};
