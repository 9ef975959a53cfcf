// `stockade exec`: runs a command in a named jail, in the foreground or as a managed process.
#include "cli/session/exec.h"
#include "cli/command_options.h"
#include "cli/image_options.h"
#include "cli/jail_options.h"
#include "cli/name_options.h"
#include "cli/print.h"
#include "cli/self.h"
#include "cli/verbs.h"
#include "jail/client/request.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const OptionGroup exec_options = {
    NULL,
    (const Option[]){
        {"create", 0, "", "make the jail from the JAIL options if it does not exist", ""},
        {"detach", 'd', "", "start a managed process and return; `logs` has its output", ""},
        {"stdin", 'i', "", "with --detach: keep its stdin open, for `attach` to write to", ""},
        {"tty", 't', "", "with --detach: give it a terminal, for `attach` to use", ""},
        {.name = ""},
    }};

static int detach(const Arguments *arguments, const Store *store, const OpenOptions *open_options,
                  const Command *command, Error *err) {
    if (!command->argv.count)
        return fail(err, EINVAL, "--detach needs a command");
    if (command->has_output_limit || option_value(arguments, "result-fd"))
        return fail(err, EINVAL, "--detach does not go with --max-output or --result-fd");
    Stockade__Stream stdio[] = {option_value(arguments, "stdin") ? STOCKADE__STREAM__STREAM_PIPE
                                                                 : STOCKADE__STREAM__STREAM_NULL,
                                STOCKADE__STREAM__STREAM_PIPE, STOCKADE__STREAM__STREAM_STDOUT};
    for (size_t i = 0; option_value(arguments, "tty") && i < COUNT(stdio); i++)
        stdio[i] = STOCKADE__STREAM__STREAM_TERMINAL;
    Stockade__Exec message = exec_from_command(command, stdio, environ, self_umask());
    PROTO_SET(&message, mode, STOCKADE__EXEC_MODE__EXEC_DETACHED);
    Answer answer;
    if (named_ask(store, open_options, &REQUEST(EXEC, exec, &message), NULL, &answer, err) < 0)
        return -1;
    if (answer.reply->body_case == REPLY(ENDED))
        return result_report(arguments, &(Result){.ended = *answer.reply->ended});
    if (answer.reply->body_case != REPLY(STARTED))
        return fail(err, EPROTO, "the jail's supervisor did not say whether the command started");
    if (!command->capture)
        return 0;
    const Stockade__ProcessStarted *started = answer.reply->started;
    return print_json(json_pack("{so sI si sn}", "name", json_text(store->name), "id",
                                (json_int_t)started->id, "pid", started->pid, "error"),
                      err);
}

// For exec, --user names the command's user, and so is no part of a jail that --create makes.
static Arguments without_user(const Arguments *arguments) {
    Arguments rest = *arguments;
    rest.given = NULL;
    rest.given_count = 0;
    for (size_t i = 0; i < arguments->given_count; i++)
        if (strcmp(arguments->given[i].option->name, "user") != 0)
            ARENA_PUSH(rest.arena, rest.given, rest.given_count, arguments->given[i]);
    return rest;
}

static int exec(const Arguments *all, Error *err) {
    const Arguments rest = without_user(all), *arguments = &rest;
    Command command;
    Store store;
    OpenOptions open_options = self_open_options();
    if (command_options_load(arguments, &command, err) < 0 ||
        name_options_store(arguments, &store, err) < 0)
        return -1;
    command.user = option_value(all, "user");
    const Option *describing = jail_options_first(arguments);
    if (describing && !option_value(arguments, "create"))
        return fail(err, EINVAL, "--%s describes a jail, so it needs --create", describing->name);
    if ((option_value(arguments, "stdin") || option_value(arguments, "tty")) &&
        !option_value(arguments, "detach"))
        return fail(
            err, EINVAL,
            "-i and -t need --detach; without it, the command has your stdin and terminal anyway");
    AUTO_HOLDS ImageHolds holds = {0};
    if (option_value(arguments, "create") &&
        (name_options_load(arguments, &store, &open_options, err) < 0 ||
         image_prepare_named(&store, &open_options, &holds, err) < 0))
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
    .usage = "NAME [CMD] [--user USER] [--detach [-i] [-t]] [--create [JAIL]] [--] [COMMAND...]",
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
