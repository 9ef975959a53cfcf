#include "jail/supervisor/server.h"

#include "jail/launch/spawn.h"

#include <unistd.h>

size_t server_working_clients(const Server *server) {
    size_t count = 0;
    for (const Client *client = server->clients; client; client = client->next)
        count += client->job != 0;
    return count;
}

static bool managed_any_running(const Server *server) {
    for (const ManagedProcess *process = server->managed; process; process = process->next)
        if (!process->status.has_reason)
            return true;
    return false;
}

void server_note_activity(Server *server) {
    if (server->stopping)
        return;
    server->noter.has_callers = server_working_clients(server);
    bool busy = server->noter.has_callers || managed_any_running(server) || server->owner.fd >= 0;
    server->timer.deadline = busy || !server->idle_ms ? 0 : clock_ms() + server->idle_ms;
}

// pass_env picks from the caller's variables, and failing that from those of whoever woke the jail.
static char **caller_environment(Arena *arena, const Config *config, const Stockade__Spawn *spawn) {
    Strings all = {0};
    for (char **pair = environ; config->message->n_pass_env && *pair; pair++)
        ARENA_PUSH(arena, all.items, all.count, *pair);
    for (size_t i = 0; config->message->n_pass_env && i < spawn->n_caller_env; i++)
        ARENA_PUSH(arena, all.items, all.count, spawn->caller_env[i]);
    return all.items;
}

uint32_t server_spawn(Server *server, Arena *arena, Stockade__Spawn *spawn, Fds *fds, Error *err) {
    spawn_complete(arena, server->config, caller_environment(arena, server->config, spawn), spawn);
    spawn->n_caller_env = 0;
    noter_before_job(&server->noter);
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    request.spawn = spawn;
    server->last_job = server->last_job % UINT32_MAX + 1;
    PROTO_SET(&request, job, server->last_job);
    if (send_queue_send(&server->send_queue, &request, fds) == 0)
        return request.job;
    error_set_errno(err, "cannot send the command to the jail");
    return 0;
}
