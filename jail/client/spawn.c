#include "jail/client/spawn.h"

#include "jail/client/request.h"

#include <unistd.h>

typedef struct {
    const Command *command;
    Arena *arena;
    Stockade__Event **event;
} Call;

Stockade__Spawn named_spawn(const Command *command) {
    Stockade__Spawn spawn = spawn_from_command(command);
    spawn.caller_env = environ;
    while (environ[spawn.n_caller_env])
        spawn.n_caller_env++;
    return spawn;
}

static int start_detached(int connection, void *owner, Error *err) {
    const Call *call = owner;
    Stockade__Spawn spawn = named_spawn(call->command);
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    PROTO_SET(&spawn, detach, true);
    request.spawn = &spawn;
    return named_ask(connection, call->arena, &request, NULL, call->event, err);
}

int named_detach(const Store *store, const OpenOptions *options, const Command *command,
                 Stockade__Event **event, Error *err) {
    return named_use(store, options, start_detached,
                     &(Call){.command = command, .arena = store->arena, .event = event}, err);
}
