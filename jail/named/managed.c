// Managed processes: jobs without a client, whose output goes to the log.
#include "jail/named/server.h"

#include "jail/run/streams.h"

#include <time.h>

enum { KEPT_FINISHED = 32 };

static void remove_process(ManagedProcess **link) {
    ManagedProcess *process = *link;
    *link = process->next;
    arena_free(&process->arena);
    free(process);
}

static void remember(Server *server, uint32_t job, const Stockade__Spawn *spawn) {
    ManagedProcess *process = xcalloc(1, sizeof *process);
    Stockade__Managed *status = &process->status;
    stockade__managed__init(status);
    PROTO_SET(status, job, job);
    PROTO_SET(status, started_at, time(NULL));
    for (size_t i = 0; i < spawn->n_argv; i++)
        ARENA_PUSH(&process->arena, status->argv, status->n_argv,
                   arena_strdup(&process->arena, spawn->argv[i]));
    size_t finished = 0;
    ManagedProcess **link = &server->managed;
    for (; *link; link = &(*link)->next)
        finished += (*link)->status.has_reason;
    *link = process;
    for (link = &server->managed; finished > KEPT_FINISHED && *link;) {
        if ((*link)->status.has_reason) {
            remove_process(link);
            finished--;
        } else {
            link = &(*link)->next;
        }
    }
}

uint32_t managed_start(Server *server, Arena *arena, Stockade__Spawn *spawn, Error *err) {
    static Stockade__Stream stdio[] = {STOCKADE__STREAM__STREAM_NULL, STOCKADE__STREAM__STREAM_PIPE,
                                       STOCKADE__STREAM__STREAM_STDOUT};
    int ends[2];
    if (streams_pipe(ends) < 0) {
        error_set_errno(err, "cannot create a pipe");
        return 0;
    }
    drains_add(&server->drains, ends[0], true);
    PROTO_SET(spawn, detach, true);
    spawn->stdio = stdio;
    spawn->n_stdio = COUNT(stdio);
    uint32_t job = server_spawn(server, arena, spawn, &(Fds){.items = {ends[1]}, .count = 1}, err);
    if (job)
        remember(server, job, spawn);
    return job;
}

void managed_update(Server *server, const Stockade__Event *event) {
    ManagedProcess *process = server->managed;
    while (process && process->status.job != event->job)
        process = process->next;
    if (process && event->started)
        PROTO_SET(&process->status, pid, event->started->pid);
    const Stockade__Ended *ended = event->ended;
    if (!process || !ended)
        return;
    PROTO_SET(&process->status, reason, ended->reason);
    PROTO_SET(&process->status, exit_code, ended->exit_code);
    if (ended->error || ended->reason == STOCKADE__REASON__REASON_TIMEOUT)
        drains_say(&server->drains,
                   arena_printf(&process->arena, "process %u: %s", event->job,
                                ended->error ? ended->error : "the command timed out"));
    server_note_activity(server);
}

bool managed_any_running(const Server *server) {
    for (const ManagedProcess *process = server->managed; process; process = process->next)
        if (!process->status.has_reason)
            return true;
    return false;
}

void managed_free(Server *server) {
    while (server->managed)
        remove_process(&server->managed);
}
