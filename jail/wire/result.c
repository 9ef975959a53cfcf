#include "jail/wire/result.h"

#include <sys/stat.h>

void result_fail(Result *result, const Error *err) {
    result->ended = control_failure(err, EXIT_SETUP_FAILED);
    result->ended.error = arena_strdup(&result->arena, err->text);
    result->error_kind = err->kind;
}

const char *result_reason(Stockade__Reason reason) {
    switch (reason) {
    case STOCKADE__REASON__REASON_EXITED:
        return "exited";
    case STOCKADE__REASON__REASON_SIGNALED:
        return "signaled";
    case STOCKADE__REASON__REASON_TIMEOUT:
        return "timeout";
    case STOCKADE__REASON__REASON_MEMORY:
        return "memory";
    case STOCKADE__REASON__REASON_DISK:
        return "disk";
    default:
        return "setup_failed";
    }
}

void result_free(Result *result) {
    buffer_free(&result->captured[0]);
    buffer_free(&result->captured[1]);
    arena_free(&result->arena);
}

Stockade__Spawn spawn_from_command(const Command *command) {
    Stockade__Spawn spawn = STOCKADE__SPAWN__INIT;
    spawn.argv = command->argv.items;
    spawn.n_argv = command->argv.count;
    spawn.env = command->env.items;
    spawn.n_env = command->env.count;
    spawn.cwd = (char *)command->cwd;
    spawn.has_timeout_ms = command->has_timeout;
    spawn.timeout_ms = command->timeout_ms;
    PROTO_SET(&spawn, umask, umask(0));
    umask(spawn.umask);
    return spawn;
}
