#include "cli/session/init_session.h"

#include "cli/session/session.h"

#include <errno.h>

// Init enforces the timeout. If it has not reported this long afterwards, the session gives up on
// it.
enum { BACKSTOP_MS = GRACE_MS + 4000 };

typedef struct {
    Session session;
    Watch control;
} InitSession;

static void send_signal(void *owner, int signal, bool is_ending) {
    (void)is_ending;
    const InitSession *init = owner;
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    PROTO_SET(&request, signal, signal);
    // If init is gone, the socket reads as closed.
    (void)!control_send(init->control.fd, &request.base, NULL);
}

static void on_backstop(InitSession *init) {
    if (poll(&(struct pollfd){.fd = init->control.fd, .events = POLLIN}, 1, 0) > 0)
        // We were suspended, and an event is waiting.
        init->control.deadline = clock_ms() + GRACE_MS;
    else
        session_ended_unreported(&init->session, STOCKADE__REASON__REASON_TIMEOUT, EXIT_TIMEOUT,
                                 NULL);
}

static void take_event(InitSession *init) {
    Session *session = &init->session;
    AUTO_ARENA Arena arena = {0};
    ProtobufCMessage *message = NULL;
    CLEANUP(fds_close) Fds fds = {0};
    Error err;
    int received = control_receive_from_jail(init->control.fd, &arena, &stockade__event__descriptor,
                                             &message, &fds);
    const Stockade__Event *event = (const Stockade__Event *)message;
    if (received < 0) {
        error_set_errno(&err, "cannot read from the jail");
        session_fail(session, &err);
    } else if (!received && session->started) {
        session_lost_jail(session);
    } else if (!received) {
        error_set(&err, EPIPE, "the jail ended before the command started");
        session_fail(session, &err);
    } else if (event->started && !session->started) {
        if (event->started->timeout_ms)
            init->control.deadline = clock_ms() + event->started->timeout_ms + BACKSTOP_MS;
        session_started(session, event->started->timeout_ms, NULL, &fds);
    } else if (event->ended) {
        arena_adopt(&session->result->arena, &arena);
        session_ended(session, event->ended);
    } else if (event->stopped) {
        session_suspend(session);
    }
}

static void on_control(void *owner, short revents) {
    InitSession *init = owner;
    if (revents)
        take_event(init);
    else
        on_backstop(init);
    if (init->session.ended)
        loop_remove(init->session.loop, &init->control);
}

static int send_spawn(InitSession *init, Stockade__Spawn spawn, Error *err) {
    CLEANUP(fds_close) Fds fds = {0};
    if (session_open(&init->session, &fds, err) < 0)
        return -1;
    Streams *streams = &init->session.streams;
    Terminal *terminal = &streams->terminal;
    spawn.stdio = streams->kinds;
    spawn.n_stdio = COUNT(streams->kinds);
    if (terminal->fd >= 0) {
        PROTO_SET(&spawn, termios,
                  ((ProtobufCBinaryData){sizeof terminal->modes, (uint8_t *)&terminal->modes}));
        PROTO_SET(&spawn, winsize,
                  ((ProtobufCBinaryData){sizeof terminal->size, (uint8_t *)&terminal->size}));
    }
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    request.spawn = &spawn;
    // EPIPE and ECONNRESET mean that init has exited. Its error, if any, is read from the socket
    // later.
    if (control_send(init->control.fd, &request.base, &fds) == 0 || errno == EPIPE ||
        errno == ECONNRESET)
        return 0;
    if (errno == EMSGSIZE)
        return fail(err, E2BIG,
                    "the command's arguments and variables are over the limit of %d MiB",
                    PACKET_MAX_SIZE >> 20);
    return fail_errno(err, "cannot send the command to the jail");
}

int init_session_run(Loop *loop, int control, const Command *command, const Stockade__Spawn *spawn,
                     Result *result, Error *err) {
    InitSession init = {.session = {loop, command, result, send_signal, .owner = &init},
                        .control = {control, POLLIN, .ready = on_control, .owner = &init}};
    loop_add(loop, &init.control);
    int status = send_spawn(&init, *spawn, err) < 0 ? -1 : session_follow(&init.session, err);
    loop_remove(loop, &init.control);
    session_close(&init.session);
    return status;
}
