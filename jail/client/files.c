#include "jail/client/files.h"

#include "jail/base/fd.h"
#include "jail/client/request.h"
#include "jail/client/start.h"
#include "jail/wire/result.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

typedef struct {
    Arena *arena;
    const Stockade__FileRequest *request;
    const FileData *data;
    Stockade__FileReply **reply;
} Call;

static int start_tool(int connection, Arena *arena, Error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot create a socket");
    AUTO_CLOSE int channel = ends[0];
    CLEANUP(fds_close) Fds fds = {.items = {ends[1]}, .count = 1};
    // The config's timeout is for commands; a transfer takes as long as its caller does.
    Stockade__Spawn spawn = spawn_from_command(&(Command){.cwd = "/", .has_timeout = true});
    Stockade__Stream stdio = STOCKADE__STREAM__STREAM_PIPE;
    spawn.stdio = &stdio;
    spawn.n_stdio = 1;
    PROTO_SET(&spawn, file_tool, true);
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    Stockade__Event *event = NULL;
    request.spawn = &spawn;
    if (named_ask(connection, arena, &request, &fds, &event, err) < 0)
        return -1;
    if (event->ended)
        return fail(err, event->ended->outdated ? ESTALE : EPERM, "%s",
                    event->ended->error ? event->ended->error : "the file tool did not start");
    return fd_take(&channel);
}

static int explain_silence(int connection, Arena *arena, Error *err) {
    Stockade__Event *event = NULL;
    Fds none;
    while (control_receive_event(connection, arena, &event, &none) > 0) {
        if (event->ended && event->ended->error)
            return fail_hint(err, "%s", event->ended->error);
        if (event->ended && event->ended->signal)
            return fail_hint(err, "it got signal %d (%s)", event->ended->signal,
                             strsignal(event->ended->signal));
        if (event->ended)
            return fail_hint(err, "the jail's rlimits may leave it too little");
    }
    return fail_hint(err, "the jail was stopped");
}

static int call_tool(int connection, void *owner, Error *err) {
    const Call *call = owner;
    AUTO_CLOSE int channel = start_tool(connection, call->arena, err);
    if (channel < 0)
        return -1;
    if (files_call(call->arena, channel, call->request, call->data, call->reply, err) == 0)
        return 0;
    fd_close(&channel);
    return err->code == ENOMSG ? explain_silence(connection, call->arena, err) : -1;
}

int named_files(const Store *store, const Stockade__FileRequest *request, const FileData *data,
                Stockade__FileReply **reply, Error *err) {
    return named_use(store, &(OpenOptions){0}, call_tool,
                     &(Call){store->arena, request, data, reply}, err);
}
