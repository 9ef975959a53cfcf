#include "jail/supervisor/stop.h"

#include "jail/store/last_used.h"
#include "jail/supervisor/notify.h"
#include "jail/supervisor/pause.h"
#include "jail/supervisor/process.h"
#include "jail/supervisor/tool_pool.h"

#include <time.h>

// Whoever woke the jail gets at least FIRST_IDLE_MS to connect, however short the idle timeout.
enum { FIRST_IDLE_MS = 1000, SAVE_PERIOD_S = 60 };

void stop_begin(Server *server, const char *reason, uint64_t grace_ms) {
    if (server->stop_reason)
        return;
    server->stop_reason = reason;
    if (server->foreground)
        notify_service_manager("STOPPING=1");
    tool_pool_retire_idle(server);
    pause_resume(server);
    server->owner.events = 0;
    server->timer.deadline = clock_ms() + protocol_duration(grace_ms);
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    PROTO_SET(&request, stop_grace_ms, grace_ms);
    if (server_send(server, &request, NULL) < 0)
        server->over = true;
}

// The idle timeout is judged in stop_settle(), which also sees the requests of this turn.
static void on_timer(void *owner, short revents) {
    (void)revents;
    Server *server = owner;
    if (server->stop_reason)
        server->over = true;
}

void stop_open(Server *server) {
    server->timer = (Watch){.fd = -1, .ready = on_timer, .owner = server};
    loop_add(&server->loop, &server->timer);
    server->idle_at_ms =
        clock_ms() + (server->idle_ms < FIRST_IDLE_MS ? FIRST_IDLE_MS : server->idle_ms);
    server->last_used_at = server->last_used_saved = time(NULL);
    last_used_touch(server->store, server->last_used_at);
}

static bool is_busy(Server *server) {
    bool busy = server->owner.fd >= 0, has_callers = tool_pool_is_writing(server);
    for (const Client *client = server->clients; client; client = client->next)
        busy |= client->state == CLIENT_FILE || client->state == CLIENT_INPUT;
    for (const Process *process = server->processes; process; process = process->next) {
        busy |= !process_is_over(process);
        has_callers |= process->starter != NULL;
    }
    server->noter.has_callers = has_callers;
    return (busy || has_callers) && !server_is_paused(server);
}

bool stop_is_used_since(Server *server, int64_t since) {
    return is_busy(server) || server->was_busy || server->in_use || server_is_paused(server) ||
           !server->jail_is_empty || server->last_used_at > since;
}

static void note_use(Server *server) {
    server->idle_at_ms = clock_ms() + server->idle_ms;
    server->last_used_at = time(NULL);
    if (server->last_used_at - server->last_used_saved < SAVE_PERIOD_S)
        return;
    server->last_used_saved = server->last_used_at;
    last_used_touch(server->store, server->last_used_at);
}

void stop_settle(Server *server) {
    bool busy = is_busy(server);
    if (busy || server->was_busy || server->in_use)
        note_use(server);
    server->was_busy = busy;
    server->in_use = false;
    if (server->stop_reason)
        return;
    if (busy)
        server->timer.deadline = clock_ms() + (uint64_t)SAVE_PERIOD_S * 1000;
    else if (!server->idle_ms || server_is_paused(server))
        server->timer.deadline = 0;
    else if (clock_ms() < server->idle_at_ms)
        server->timer.deadline = server->idle_at_ms;
    else
        stop_begin(server, "idle", GRACE_MS);
}
