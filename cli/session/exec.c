#include "cli/session/exec.h"

#include "cli/session/session.h"
#include "cli/session/streams.h"
#include "jail/client/spawn.h"

typedef struct {
    const Command *command;
    Result *result;
} Call;

static int run_session(int connection, void *owner, Error *err) {
    const Call *call = owner;
    Stockade__Spawn spawn = named_spawn(call->command);
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    request.spawn = &spawn;
    CLEANUP(loop_free) Loop loop = {0};
    session_block_signals();
    return session_run(&loop, connection, call->command, &request, call->result, err);
}

int named_exec(const Store *store, const OpenOptions *open_options, const Command *command,
               Result *result, Error *err) {
    if (streams_check(err) < 0)
        return -1;
    return named_use(store, open_options, run_session,
                     &(Call){.command = command, .result = result}, err);
}
