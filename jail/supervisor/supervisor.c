#include "jail/supervisor/supervisor.h"

#include "jail/base/fd.h"
#include "jail/base/signals.h"
#include "jail/launch/planning.h"
#include "jail/store/pid.h"
#include "jail/store/socket.h"
#include "jail/supervisor/clients.h"
#include "jail/supervisor/layers.h"
#include "jail/supervisor/managed.h"
#include "jail/supervisor/notify.h"
#include "jail/wire/result.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// Whoever woke the jail gets at least this long to connect, however short the idle timeout.
enum { FIRST_IDLE_MS = 1000 };

static void announce_ready(Server *server, Stockade__Ended *failed_command) {
    Stockade__Event event = STOCKADE__EVENT__INIT;
    PROTO_SET(&event, ready, true);
    event.ended = failed_command;
    if (server->waker >= 0)
        (void)!control_send(server->waker, &event.base, NULL);
    fd_close(&server->waker);
    if (server->foreground && !failed_command)
        notify_service_manager("READY=1");
}

static void follow_main_job(Server *server, const Stockade__Event *event) {
    if (event->started || (event->ended && server->waker >= 0))
        announce_ready(server, event->ended);
    if (event->ended && server->foreground && !server->stopping) {
        server->exit_code = event->ended->exit_code;
        server_stop(server, STOP_GRACE_MS);
    }
}

// Init has closed its socket, so the wait is short. It is left for jail_close() to reap.
static void explain_end_of_init(Server *server) {
    siginfo_t end = {0};
    (void)TEMP_FAILURE_RETRY(waitid(P_PID, server->jail.init, &end, WEXITED | WNOWAIT | __WALL));
    if (end.si_code == CLD_EXITED)
        error_set(&server->failure, EPIPE, "the jail's init exited with status %d", end.si_status);
    else
        error_set(&server->failure, EPIPE, "the jail's init was killed by signal %d",
                  end.si_status);
}

static void on_event(void *owner, short revents) {
    (void)revents;
    Server *server = owner;
    AUTO_ARENA Arena arena = {0};
    Stockade__Event *event = NULL;
    CLEANUP(fds_close) Fds fds = {0};
    int received = control_receive_event(server->events.fd, &arena, &event, &fds);
    if (received < 0 && errno == EAGAIN)
        return;
    if (received < 0 && event) { // no room for its terminal
        clients_refuse(server, event->job);
        return;
    }
    if (received <= 0 || (event->ended && !event->job)) {
        if (!server->stopping && received == 0)
            explain_end_of_init(server);
        else if (!server->stopping && received < 0)
            error_set_errno(&server->failure, "cannot read from the jail's init");
        else if (!server->stopping)
            error_set(&server->failure, EPIPE, "%s",
                      event->ended->error ? event->ended->error : "the jail's init failed");
        server->over = true;
        return;
    }
    if (event->notice)
        drains_say(&server->drains, event->notice);
    if (event->ended)
        noter_after_job(&server->noter);
    if (event->has_empty_after_job && event->empty_after_job == server->last_job)
        noter_jail_emptied(&server->noter);
    managed_update(server, event);
    if (event->job && event->job == server->main_job)
        follow_main_job(server, event);
    clients_deliver(server, &arena, event, &fds);
}

// A program that retries must not push everything else out of the log.
static void log_refusal(Server *server, const Refusal *refusal) {
    if (!server->logged_since_ms || clock_ms() - server->logged_since_ms > LOG_REPEAT_MS) {
        refusals_free(&server->logged);
        server->logged_since_ms = clock_ms();
    }
    AUTO_BUFFER Buffer line = {0};
    bool had_overflowed = server->logged.overflowed;
    if (refusals_add(&server->logged, refusal))
        refusal_describe(&line, refusal);
    else if (server->logged.overflowed && !had_overflowed)
        buffer_add_text(&line, "further refusals are left out of the log for up to 10 minutes");
    if (line.length)
        drains_say(&server->drains, line.data);
}

// The gateway cannot tell which command a connection is from, so each that is running is told.
static void on_refusal(void *owner, const Refusal *refusal) {
    Server *server = owner;
    log_refusal(server, refusal);
    for (Client *client = server->clients; client; client = client->next)
        if (client->job)
            refusals_add(&client->refusals, refusal);
}

static void on_stop_request(void *owner, short revents) {
    (void)revents;
    Server *server = owner;
    if (signals_next(server->signals.fd) != SIGUSR1)
        server_stop(server, STOP_GRACE_MS);
}

static void on_timer(void *owner, short revents) {
    (void)revents;
    Server *server = owner;
    if (server->stopping)
        server->over = true;
    else
        server_stop(server, GRACE_MS);
}

static int launch(Server *server, Error *err) {
    if (launch_plan(server->store->arena, server->config, &server->plan, err) < 0 ||
        layers_boot(&server->plan, err) < 0 || jail_launch(&server->plan, &server->jail, err) < 0)
        return -1;
    AUTO_ARENA Arena arena = {0};
    Stockade__Event *event = NULL;
    int received = control_receive_event(server->jail.control, &arena, &event, &server->namespaces);
    if (received < 0)
        return fail_errno(err, "cannot read from the jail's init");
    if (!received)
        return fail(err, EPIPE, "the jail's init was killed while it started");
    if (!event->ready)
        return fail(err, EPERM, "%s",
                    event->ended && event->ended->error ? event->ended->error
                                                        : "the jail did not start");
    return fd_set_nonblocking(server->jail.control) < 0
               ? fail_errno(err, "cannot set up the control socket")
               : 0;
}

static void watch(Server *server, Watch *watch, int fd, void (*ready)(void *, short)) {
    *watch = (Watch){.fd = fd, .events = POLLIN, .ready = ready, .owner = server};
    loop_add(&server->loop, watch);
}

static int start_main_job(Server *server, Error *err) {
    const Stockade__Config *message = server->config->message;
    if (!message->n_command) {
        announce_ready(server, NULL);
        return 0;
    }
    AUTO_ARENA Arena arena = {0};
    Stockade__Spawn spawn =
        spawn_from_command(&(Command){.argv = {message->command, message->n_command}});
    server->main_job = managed_start(server, &arena, &spawn, err);
    return server->main_job ? 0 : -1;
}

static int serve(Server *server, Error *err) {
    watch(server, &server->signals,
          signals_open((const int[]){SIGTERM, SIGINT, SIGHUP, SIGUSR1, 0}, err), on_stop_request);
    if (server->signals.fd < 0 || (server->pid_file = pid_claim(server->store, err)) < 0 ||
        launch(server, err) < 0)
        return -1;
    network_watch(&server->jail.network, &server->loop, on_refusal, server);
    noter_open(&server->noter, &server->plan, &server->loop);
    send_queue_open(&server->send_queue, &server->loop, server->jail.control);
    watch(server, &server->events, server->jail.control, on_event);
    watch(server, &server->listener, socket_listen(server->store, err), clients_accept);
    watch(server, &server->owner, -1, on_stop_request);
    watch(server, &server->timer, -1, on_timer);
    if (server->listener.fd < 0 || start_main_job(server, err) < 0)
        return -1;
    server_note_activity(server);
    if (server->timer.deadline && server->idle_ms < FIRST_IDLE_MS)
        server->timer.deadline = clock_ms() + FIRST_IDLE_MS;
    while (!server->over)
        if (loop_turn(&server->loop, err) < 0)
            return -1;
    if (!server->failure.code)
        return server->exit_code;
    *err = server->failure;
    return -1;
}

// The clients go last: one that asked for the stop takes the end of its connection to mean done.
static int shut_down(Server *server, int lock, int status, Error *err) {
    server->stopping = true;
    if (server->listener.fd >= 0)
        socket_unlink(server->store);
    fd_close(&server->listener.fd);
    jail_close(&server->jail);
    noter_close(&server->noter);
    if (server->jail.network.undelivered)
        drains_say(&server->drains, NETWORK_UNDELIVERED);
    fds_close(&server->namespaces);
    if (status < 0 && !server->foreground && server->waker < 0)
        drains_say(&server->drains, err->text);
    if (status < 0)
        clients_fail(server, err);
    drains_close(&server->drains);
    // After a failure the files are kept, for the next call to wake the jail with.
    if (status >= 0 && server->config->ephemeral && !server->stopped_by_client &&
        store_remove(server->store, err) < 0)
        status = -1;
    close(lock);
    clients_close(server, true);
    send_queue_close(&server->send_queue);
    managed_free(server);
    refusals_free(&server->logged);
    fd_close(&server->spare);
    fd_close(&server->signals.fd);
    fd_close(&server->owner.fd);
    loop_free(&server->loop);
    return status;
}

static int supervise(const Store *store, int lock, int *waker, bool woken, Error *err) {
    Record record;
    if (record_read(store, &record, err) < 0) {
        close(lock);
        return -1;
    }
    const Stockade__Lifecycle *lifecycle = record.config->message->lifecycle;
    bool foreground = *waker < 0;
    Server server = {
        .store = store,
        .config = record.config,
        .jail = JAIL_NONE,
        .drains = {.loop = &server.loop,
                   .log = log_open(store),
                   .echo.fd = foreground ? STDOUT_FILENO : -1},
        .spare = -1,
        .listener.fd = -1,
        .owner.fd = -1,
        .send_queue.watch.fd = -1,
        .started_at = time(NULL),
        .idle_ms =
            foreground && !(lifecycle && lifecycle->idle_timeout) ? 0 : record.config->idle_ms,
        .foreground = foreground,
        .woken = woken,
        .pid_file = -1,
        .waker = *waker,
    };
    int status = shut_down(&server, lock, serve(&server, err), err);
    *waker = server.waker;
    return status;
}

int supervisor_run(const Store *store, int lock, int waker, bool woken, Error *err) {
    int status = supervise(store, lock, &waker, woken, err);
    if (status < 0 && waker >= 0) {
        Stockade__Ended ended = control_failure(err, EXIT_SETUP_FAILED);
        (void)!control_send_ended(waker, 0, &ended);
    }
    fd_close(&waker);
    return status;
}
