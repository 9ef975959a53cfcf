// `stockade run`: runs one command in a new jail that ends with it.
#include "cli/command_options.h"
#include "cli/image_options.h"
#include "cli/jail_options.h"
#include "cli/verbs.h"

#include "cli/session/run_once.h"
#include "jail/launch/planning.h"

#include <unistd.h>

static int run(const Arguments *arguments, Error *err) {
    Command command;
    Config *config = NULL;
    Plan plan;
    AUTO_HOLDS ImageHolds holds = {0};
    CLEANUP(result_free) Result result = {0};
    if (command_options_load(arguments, &command, err) < 0 ||
        jail_options_load(arguments, NULL, &config, err) < 0 ||
        image_prepare(config, &holds, err) < 0 ||
        launch_plan(arguments->arena, config, &plan, err) < 0)
        return -1;
    // A program that reads stderr expects only the command's output there.
    if (plan.ids.mode == IDS_FAKED && isatty(STDERR_FILENO))
        image_warn_if_faked(config);
    if (run_once(&plan, &command, &result, err) < 0)
        return -1;
    return result_report(arguments, &result);
}

const Verb run_verb = {
    .name = "run",
    .usage = "[JAIL] [CMD] [--] [COMMAND...]",
    .summary = "run one command in a jail of its own",
    .details =
        "Runs COMMAND in a new jail, which ends with it. Without one, runs the config's command,\n"
        "or else a shell. With no options, nothing of the host is writable and there is no "
        "network.\n\n"
        "Exits with the command's status; 128+N for signal N; 124 on a timeout; 125 if stockade\n"
        "fails; 126 if the command cannot be executed; 127 if it is not found.",
    .groups = {&jail_options, &command_options, &json_options},
    .takes_command = true,
    .launches = true,
    .run = run,
    .report_failure = result_report_failure,
};
