#include "cli/session/exec.h"

#include "cli/self.h"
#include "cli/session/session.h"
#include "jail/client/call.h"

#include <errno.h>
#include <unistd.h>

typedef struct {
    Session session;
    Call call;
    Stockade__Exec message;
    Stockade__TerminalSize size;
} NamedSession;

static void end_for_signal(Session *session, const char *why) {
    int signal = session->result->ending_signal;
    session_ended_unreported(session, STOCKADE__REASON__REASON_SIGNALED, EXIT_SIGNAL_BASE + signal,
                             why);
    session->result->ended.signal = signal;
}

static void send_signal(void *owner, int signal, bool is_ending) {
    NamedSession *named = owner;
    if (is_ending && !named->call.exchange.is_open) { // the jail is still being woken
        call_close(&named->call);
        end_for_signal(&named->session, "the command was not started, because a signal came first");
    } else {
        exchange_signal(&named->call.exchange, signal, is_ending);
    }
}

static void on_reply(void *owner, const Reply *reply) {
    Session *session = &((NamedSession *)owner)->session;
    const Stockade__ClientReply *message = reply->message;
    if (message->body_case == REPLY(STARTED) && !session->started) {
        const Stockade__ProcessStarted *started = message->started;
        session_started(session, started->timeout_ms,
                        started->has_output_limit ? &started->output_limit : NULL, reply->fds);
    } else if (message->body_case == REPLY(SUSPENDED)) {
        session_suspend(session);
    } else if (message->body_case == REPLY(ENDED)) {
        arena_adopt(&session->result->arena, reply->arena);
        session_ended(session, message->ended);
    }
}

static void on_failure(void *owner, const Error *err) {
    NamedSession *named = owner;
    Session *session = &named->session;
    uint64_t overdue_at = named->call.exchange.overdue_at;
    bool stalled = err->kind == ERROR_UNRESPONSIVE;
    session->result->error_kind = err->kind;
    if (session->result->ending_signal && (stalled || err->kind == ERROR_PAUSED)) {
        end_for_signal(session, err->text);
    } else if (!session->started) {
        session_fail(session, err);
    } else if (stalled && overdue_at && overdue_at <= clock_ms()) {
        session_ended_unreported(session, STOCKADE__REASON__REASON_TIMEOUT, EXIT_TIMEOUT, NULL);
    } else if (err->code == EPIPE) {
        session_lost_jail(session);
    } else { // the output so far is still passed on
        result_fail(session->result, err);
        session_ended(session, &session->result->ended);
    }
}

static void describe_terminal(NamedSession *named) {
    Terminal *terminal = &named->session.streams.terminal;
    if (terminal->fd < 0)
        return;
    named->size = terminal_size_message(&terminal->size);
    named->message.size = &named->size;
    PROTO_SET(&named->message, termios,
              ((ProtobufCBinaryData){sizeof terminal->modes, (uint8_t *)&terminal->modes}));
}

// Hands our read ends to the supervisor, because the command's background processes may still write
// to them.
static void release_outputs(NamedSession *named) {
    Fds open = {0};
    bool cut = false;
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        const Output *output = &named->session.streams.outputs[i];
        cut |= output->truncated;
        if (output->source >= 0)
            open.items[open.count++] = output->source;
    }
    exchange_release(&named->call.exchange, &open, cut);
}

int named_exec(const Store *store, const OpenOptions *open_options, const Command *command,
               Result *result, Error *err) {
    if (streams_check(err) < 0)
        return -1;
    session_block_signals();
    CLEANUP(loop_free) Loop loop = {0};
    NamedSession named = {
        .session = {&loop, command, result, send_signal, .owner = &named},
        .call = {&loop, store, open_options, REQUEST(EXEC, exec, &named.message),
                 .replied = on_reply, .failed = on_failure, .owner = &named},
    };
    int status = session_open(&named.session, &named.call.fds, err);
    if (status == 0) {
        named.message =
            exec_from_command(command, named.session.streams.kinds, environ, self_umask());
        describe_terminal(&named);
        call_start(&named.call);
        status = session_follow(&named.session, err);
    }
    if (status == 0 && named.session.started)
        release_outputs(&named);
    call_close(&named.call);
    session_close(&named.session);
    return status;
}
