#include "jail/supervisor/clients.h"

#include "jail/base/fd.h"
#include "jail/store/socket.h"
#include "jail/supervisor/managed.h"
#include "jail/supervisor/notify.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { ACCEPT_PAUSE_MS = 100 };

static void tell_init(Client *client, Stockade__Request *request) {
    PROTO_SET(request, job, client->job);
    // If init is gone, so is the job.
    (void)!send_queue_send(&client->server->send_queue, request, NULL);
}

static void close_client(Client *client) {
    Server *server = client->server;
    Client **link = &server->clients;
    while (*link != client)
        link = &(*link)->next;
    *link = client->next;
    if (client->job && !client->detached) {
        Stockade__Request request = STOCKADE__REQUEST__INIT;
        PROTO_SET(&request, kill, true);
        tell_init(client, &request);
    }
    if (client->job)
        server_note_activity(server);
    loop_remove(&server->loop, &client->watch);
    fd_close(&client->watch.fd);
    refusals_free(&client->refusals);
    free(client);
}

static void send_failure(const Client *client, const Error *err) {
    Stockade__Ended ended = control_failure(err, EXIT_SETUP_FAILED);
    (void)!control_send_ended(client->watch.fd, 0, &ended);
}

static void send_status(const Client *client, Arena *arena, const Fds *fds) {
    Server *server = client->server;
    Stockade__Status status = STOCKADE__STATUS__INIT;
    PROTO_SET(&status, pid, getpid());
    PROTO_SET(&status, started_at, server->started_at);
    PROTO_SET(&status, execs, (uint32_t)server_working_clients(server));

    status.mechanisms = &server->jail.mechanisms;
    for (size_t i = 0; i < server->jail.warnings.count; i++)
        ARENA_PUSH(arena, status.warnings, status.n_warnings, server->jail.warnings.items[i]);
    managed_describe(server, arena, &status);
    const Log *log = &server->drains.log;
    if (log->error) {
        status.log_error = arena_printf(
            arena, "cannot write %s: %s; the latest output waits in memory until the jail stops",
            log->path, strerror(log->error));
        ARENA_PUSH(arena, status.warnings, status.n_warnings, status.log_error);
    }
    Stockade__Event event = STOCKADE__EVENT__INIT;
    event.status = &status;
    (void)!control_send(client->watch.fd, &event.base, fds);
}

static bool start_job(Client *client, Arena *arena, Stockade__Spawn *spawn, Fds *fds) {
    Error err;
    client->detached = spawn->detach;
    client->job = spawn->detach ? managed_start(client->server, arena, spawn, &err)
                                : server_spawn(client->server, arena, spawn, fds, &err);
    if (!client->job)
        send_failure(client, &err);
    server_note_activity(client->server);
    return client->job;
}

static void adopt_owner(Server *server, Fds *fds) {
    fd_close(&server->owner.fd);
    server->owner.fd = fds->items[--fds->count];
    server_note_activity(server);
}

// Returns whether the connection goes on.
static bool handle_first(Client *client, Arena *arena, Stockade__Request *request, Fds *fds) {
    if (request->base.n_unknown_fields ||
        (request->spawn && request->spawn->base.n_unknown_fields)) {
        Error err;
        error_set(&err, ENOTSUP,
                  "the jail runs under an older stockade; `stockade stop` it, and the next call "
                  "wakes it under this one");
        send_failure(client, &err);
        return false;
    }
    if (request->spawn)
        return start_job(client, arena, request->spawn, fds);
    if (request->has_stop_grace_ms) {
        client->waits_for_stop = client->server->stopped_by_client = true;
        client->watch.events = 0;
        server_stop(client->server, request->stop_grace_ms);
        return true;
    }
    if (request->own && fds->count)
        adopt_owner(client->server, fds);
    send_status(client, arena, request->get_namespaces ? &client->server->namespaces : NULL);
    return false;
}

static bool handle_later(Client *client, const Stockade__Request *request, Fds *fds) {
    if (request->release) {
        if (request->output_cut)
            drains_say_loss(&client->server->drains, LOSS_OUTPUT_OVER_LIMIT,
                            "an exec's output was cut at its limit");
        while (fds->count)
            drains_add(&client->server->drains, fds->items[--fds->count], false);
        client->detached = true;
        return false;
    }
    Stockade__Request passed = STOCKADE__REQUEST__INIT;
    PROTO_SET(&passed, signal, request->signal);
    tell_init(client, &passed);
    return true;
}

static void on_request(void *owner, short revents) {
    (void)revents;
    Client *client = owner;
    AUTO_ARENA Arena arena = {0};
    Stockade__Request *request = NULL;
    CLEANUP(fds_close) Fds fds = {0};
    int received = control_receive_request(client->watch.fd, &arena, &request, &fds);
    if (received < 0 && errno == EAGAIN)
        return;
    if (received < 0 && !client->job) {
        Error err;
        error_set_errno(&err, "the jail's supervisor cannot take the request");
        send_failure(client, &err);
        drains_say_loss(&client->server->drains, LOSS_REQUEST, err.text);
    }
    if (received <= 0 || !(client->job ? handle_later(client, request, &fds)
                                       : handle_first(client, &arena, request, &fds)))
        close_client(client);
}

// Sets errno to EPERM if the client has been told.
static void turn_away(Server *server) {
    Error err;
    error_set_errno(&err, "the jail's supervisor cannot take the request");
    fd_close(&server->spare);
    int connection = socket_accept(server->listener.fd);
    int code = connection < 0 ? errno : EPERM;
    if (connection >= 0)
        send_failure(&(Client){.watch.fd = connection}, &err);
    fd_close(&connection);
    // A log that is not open yet may only borrow the spare's place.
    bool log_was_open = server->drains.log.fd >= 0;
    drains_say_loss(&server->drains, LOSS_REQUEST, err.text);
    if (!log_was_open)
        fd_close(&server->drains.log.fd);
    server->spare = open("/", O_PATH | O_CLOEXEC);
    errno = code;
}

void clients_accept(void *owner, short revents) {
    (void)revents;
    Server *server = owner;
    if (server->spare < 0)
        server->spare = open("/", O_PATH | O_CLOEXEC);
    int connection = socket_accept(server->listener.fd);
    if (connection < 0 && (errno == EMFILE || errno == ENFILE))
        turn_away(server);
    // If even that fails, the listener stays readable; clients wait in its queue meanwhile.
    bool exhausted = connection < 0 && errno != EAGAIN && errno != EPERM;
    server->listener.events = exhausted ? 0 : POLLIN;
    server->listener.deadline = exhausted ? clock_ms() + ACCEPT_PAUSE_MS : 0;
    if (connection < 0)
        return;
    Client *client = xcalloc(1, sizeof *client);
    *client = (Client){.next = server->clients, .server = server};
    client->watch =
        (Watch){.fd = connection, .events = POLLIN, .ready = on_request, .owner = client};
    server->clients = client;
    loop_add(&server->loop, &client->watch);
}

static Client *find_client(const Server *server, uint32_t job) {
    Client *client = job ? server->clients : NULL;
    while (client && client->job != job)
        client = client->next;
    return client;
}

void clients_refuse(Server *server, uint32_t job) {
    Error err;
    error_set_errno(&err, "the jail's supervisor cannot take the command's terminal");
    Client *client = find_client(server, job);
    if (!client)
        return;
    send_failure(client, &err);
    close_client(client);
}

void clients_deliver(Server *server, Arena *arena, Stockade__Event *event, const Fds *fds) {
    Client *client = find_client(server, event->job);
    if (!client)
        return;
    client->started |= event->started != NULL;
    if (event->started && server->config->has_output_limit)
        PROTO_SET(event->started, output_limit, server->config->output_limit);
    if (event->ended)
        jail_annotate(&server->jail, &client->refusals, arena, event->ended);
    bool lost = control_send(client->watch.fd, &event->base, fds) < 0;
    if (lost && event->started && !client->detached) {
        Error err;
        control_explain_lost_start(&err);
        send_failure(client, &err);
    }
    if (lost || client->detached)
        close_client(client);
}

void clients_fail(const Server *server, const Error *err) {
    for (const Client *client = server->clients; client; client = client->next)
        if (client->job && !client->started)
            send_failure(client, err);
}

void clients_close(Server *server, bool all) {
    for (Client *client = server->clients, *next; client; client = next) {
        next = client->next;
        if (all || (!client->job && !client->waits_for_stop))
            close_client(client);
    }
}

void server_stop(Server *server, uint64_t grace_ms) {
    if (server->stopping)
        return;
    server->stopping = true;
    if (server->foreground)
        notify_service_manager("STOPPING=1");
    socket_unlink(server->store);
    loop_remove(&server->loop, &server->listener);
    fd_close(&server->listener.fd);
    clients_close(server, false);
    server->owner.events = 0;
    server->timer.deadline = clock_ms() + grace_ms;
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    PROTO_SET(&request, stop_grace_ms, grace_ms);
    if (send_queue_send(&server->send_queue, &request, NULL) < 0)
        server->over = true;
}
