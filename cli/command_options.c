#include "cli/command_options.h"

#include "cli/env_file.h"

#include "jail/config/units.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

const OptionGroup command_options = {
    "CMD options",
    (const Option[]){
        {"cwd", 0, "DIR", "the working folder in the jail; relative to the workspace", ""},
        {"env", 'e', "KEY[=VALUE]", "set a variable, or pass yours in; repeatable", ""},
        {"env-file", 0, "FILE", "read KEY=VALUE lines, to keep secrets out of argv; repeatable",
         ""},
        {"timeout", 0, "DURATION", "end the command and all that it started, such as after 90s",
         ""},
        {"max-output", 0, "SIZE", "keep this much of stdout, and of stderr, and drop the rest", ""},
        {"merge-output", 0, "", "send stderr to stdout", ""},
        {"result-fd", 0, "N", "write the JSON result, without the output, to descriptor N", ""},
        {.name = ""},
    }};

static int load_environment(const Arguments *arguments, Strings *pairs, Error *err) {
    EnvList env = {.arena = arguments->arena};
    for (size_t i = 0; i < arguments->given_count; i++) {
        const Given *given = &arguments->given[i];
        if (strcmp(given->option->name, "env") == 0 && env_add(&env, given->value, err) < 0)
            return fail_context(err, "--env");
        if (strcmp(given->option->name, "env-file") == 0 &&
            env_add_file(&env, given->value, err) < 0)
            return -1;
    }
    *pairs = env.pairs;
    return 0;
}

int result_fd_check(const Arguments *arguments, Error *err) {
    long long fd = -1;
    if (option_number(arguments, "result-fd", 0, INT_MAX, &fd, err) < 0)
        return -1;
    int flags = fd < 0 ? O_WRONLY : fcntl((int)fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
        return fail(err, EBADF, "--result-fd: descriptor %lld is not open for writing", fd);
    return 0;
}

int command_options_load(const Arguments *arguments, Command *command, Error *err) {
    const char *timeout = option_value(arguments, "timeout");
    const char *output_limit = option_value(arguments, "max-output");
    *command = (Command){
        .argv = arguments->command,
        .cwd = option_value(arguments, "cwd"),
        .has_timeout = timeout,
        .has_output_limit = output_limit,
        .capture = option_value(arguments, "json"),
        .merge = option_value(arguments, "merge-output"),
    };
    if (result_fd_check(arguments, err) < 0)
        return -1;
    if (command->cwd && !command->cwd[0])
        return fail(err, EINVAL, "--cwd cannot be empty");
    if (timeout && units_parse_timeout(timeout, &command->timeout_ms, err) < 0)
        return fail_context(err, "--timeout");
    if (output_limit && units_parse_size(output_limit, &command->output_limit, err) < 0)
        return fail_context(err, "--max-output");
    return load_environment(arguments, &command->env, err);
}
