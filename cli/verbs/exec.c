#include "cli/session/exec.h"
#include "cli/command_options.h"
#include "cli/jail_options.h"
#include "cli/name_options.h"
#include "cli/print.h"
#include "cli/verbs.h"
#include "jail/client/spawn.h"

#include <errno.h>

static const OptionGroup exec_options = {
    NULL, (const Option[]){
              {"create", 0, "", "make the jail from the JAIL options if it does not exist", ""},
              {"detach", 'd', "", "start a managed process and return; `logs` has its output", ""},
              {.name = ""},
          }};

static int detach(const Arguments *arguments, const Store *store, const OpenOptions *open_options,
                  const Command *command, Error *err) {
    if (!command->argv.count)
        return fail(err, EINVAL, "--detach needs a command");
    if (command->has_output_limit || option_value(arguments, "result-fd"))
        return fail(err, EINVAL, "--detach does not go with --max-output or --result-fd");
    Stockade__Event *event = NULL;
    if (named_detach(store, open_options, command, &event, err) < 0)
        return -1;
    if (event->ended)
        return result_report(arguments, &(Result){.ended = *event->ended});
    if (!command->capture)
        return 0;
    return print_json(json_pack("{so sI si sn}", "name", json_text(store->name), "id",
                                (json_int_t)event->job, "pid", event->started->pid, "error"),
                      err);
}

static int exec(const Arguments *arguments, Error *err) {
    Command command;
    Store store;
    OpenOptions open_options = {0};
    if (command_options_load(arguments, &command, err) < 0 ||
        name_options_store(arguments, &store, err) < 0)
        return -1;
    const Option *describing = jail_options_first(arguments);
    if (describing && !option_value(arguments, "create"))
        return fail(err, EINVAL, "--%s describes a jail, so it needs --create", describing->name);
    if (option_value(arguments, "create") &&
        name_options_load(arguments, &store, &open_options, err) < 0)
        return -1;
    if (option_value(arguments, "detach"))
        return detach(arguments, &store, &open_options, &command, err);
    CLEANUP(result_free) Result result = {0};
    return named_exec(&store, &open_options, &command, &result, err) < 0
               ? -1
               : result_report(arguments, &result);
}

const Verb exec_verb = {
    .name = "exec",
    .usage = "NAME [CMD] [--detach] [--create [JAIL]] [--] [COMMAND...]",
    .summary = "run a command in a long-lived jail",
    .details =
        "Runs COMMAND, or a shell, in the jail NAME, which wakes if it is stopped. Returns when\n"
        "COMMAND exits; what it left in the background lives on. Exits as `stockade run` does.",
    .groups = {&command_options, &jail_options, &exec_options, &json_options},
    .least_operands = 1,
    .most_operands = 1,
    .takes_command = true,
    .run = exec,
    .report_failure = result_report_failure,
};
