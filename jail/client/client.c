// Requests to a named jail.
#include "jail/client/named.h"

#include "cli/session/session.h"
#include "cli/session/streams.h"
#include "jail/base/fd.h"
#include "jail/store/socket.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_TRIES = 20, INSPECT_WAIT_S = 20 };

int named_use(const Store *store, const Wish *wish,
              int (*use)(int connection, void *owner, Error *err), void *owner, Error *err) {
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        AUTO_CLOSE int connection = named_connect(store, wish, err);
        if (connection < 0)
            return -1;
        if (use(connection, owner, err) == 0)
            return 0;
        if (err->code != ECONNRESET)
            return -1;
    }
    return fail(err, EPERM, "the jail \"%s\" keeps closing the connection", store->name);
}

int named_ask(int connection, Arena *arena, const Stockade__Request *request, const Fds *fds,
              Stockade__Event **event, Error *err) {
    Fds none;
    bool unsent = control_send(connection, &request->base, fds) < 0;
    // If the other side has left, it may have said why.
    if (unsent && errno != EPIPE && errno != ECONNRESET)
        return fail_errno(err, "cannot send a request to the jail");
    int received = control_receive_event(connection, arena, event, &none);
    if (received < 0)
        return fail_errno(err, "the jail's supervisor does not answer");
    if (received == 0)
        return fail(err, unsent || errno ? ECONNRESET : EPIPE, "the jail ended before it answered");
    if ((*event)->ended && !(*event)->job)
        return fail(err, EPERM, "%s", (*event)->ended->error);
    return 0;
}

typedef struct {
    const Command *command;
    Result *result;
    Arena *arena;
    Stockade__Event **event;
} Call;

static Stockade__Spawn spawn_for(const Command *command) {
    Stockade__Spawn spawn = spawn_from_command(command);
    spawn.caller_env = environ;
    while (environ[spawn.n_caller_env])
        spawn.n_caller_env++;
    return spawn;
}

static int run_session(int connection, void *owner, Error *err) {
    const Call *call = owner;
    Stockade__Spawn spawn = spawn_for(call->command);
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    request.spawn = &spawn;
    CLEANUP(loop_free) Loop loop = {0};
    session_block_signals();
    return session_run(&loop, connection, call->command, &request, call->result, err);
}

int named_exec(const Store *store, const Wish *wish, const Command *command, Result *result,
               Error *err) {
    if (streams_check(err) < 0)
        return -1;
    return named_use(store, wish, run_session, &(Call){.command = command, .result = result}, err);
}

static int start_detached(int connection, void *owner, Error *err) {
    const Call *call = owner;
    Stockade__Spawn spawn = spawn_for(call->command);
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    PROTO_SET(&spawn, detach, true);
    request.spawn = &spawn;
    return named_ask(connection, call->arena, &request, NULL, call->event, err);
}

int named_detach(const Store *store, const Wish *wish, const Command *command,
                 Stockade__Event **event, Error *err) {
    return named_use(store, wish, start_detached,
                     &(Call){.command = command, .arena = store->arena, .event = event}, err);
}

int named_inspect(const Store *store, Stockade__Status **status, Error *err) {
    *status = NULL;
    AUTO_CLOSE int connection = socket_connect(store, err);
    if (connection < 0)
        return err->code == ECONNREFUSED ? 0 : -1;
    struct timeval patience = {.tv_sec = INSPECT_WAIT_S};
    (void)setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    Stockade__Event *event = NULL;
    PROTO_SET(&request, inspect, true);
    if (named_ask(connection, store->arena, &request, NULL, &event, err) < 0)
        return err->code == ECONNRESET || err->code == EPIPE ? 0 : -1;
    *status = event->status;
    return 0;
}
