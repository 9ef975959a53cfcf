#include "jail/launch/probe.h"

#include "jail/launch/launch.h"
#include "jail/launch/planning.h"
#include "jail/launch/spawn.h"

#include <errno.h>

static int run_true(const Plan *plan, int control, Result *result, Error *err) {
    Stockade__Spawn spawn = STOCKADE__SPAWN__INIT;
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    spawn.argv = (char *[]){"true"};
    spawn.n_argv = 1;
    spawn_complete(&result->arena, plan->config, NULL, &spawn);
    request.spawn = &spawn;
    // If init has exited, its error is read below.
    (void)!control_send(control, &request.base, NULL);
    Stockade__Event *event = NULL;
    Fds none;
    do
        if (control_receive_event(control, &result->arena, &event, &none) <= 0)
            return fail(err, EPIPE, "the jail ended without a word");
    while (!event->ended);
    result->ended = *event->ended;
    if (event->ended->exit_code == 0)
        return 0;
    return fail(err, EPERM, "%s",
                event->ended->error ? event->ended->error : "`true` failed in the jail");
}

int probe_jail(const char *text, Result *result, Error *err) {
    Config *config = config_new(&result->arena);
    Plan plan;
    if (config_add_text(config, "probe", text, true, err) < 0 || config_validate(config, err) < 0 ||
        launch_plan(&result->arena, config, &plan, err) < 0)
        return -1;
    CLEANUP(jail_close) Jail jail;
    if (jail_launch(&plan, &jail, err) < 0 || run_true(&plan, jail.control, result, err) < 0)
        return -1;
    jail_annotate(&jail, &(Refusals){0}, &result->arena, &result->ended);
    return 0;
}
