#include "cli/session/session.h"

#include "jail/base/fd.h"
#include "jail/base/signals.h"
#include "jail/config/units.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

// With SIGTTIN and SIGTTOU blocked, the terminal gives errors instead of stopping us.
static const int handled[] = {SIGTERM, SIGINT,  SIGHUP,   SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM,
                              SIGTSTP, SIGCONT, SIGWINCH, SIGTTIN, SIGTTOU, 0};

void session_suspend(Session *session) {
    Terminal *terminal = &session->streams.terminal;
    if (!session->told_to_suspend && !terminal->is_raw)
        return;
    // In raw mode the terminal sends no SIGTSTP to the rest of our process group. So stop the whole
    // group, but only if the user pressed the suspend key.
    bool whole_job = terminal->is_raw && terminal->suspend_key_seen;
    session->told_to_suspend = terminal->suspend_key_seen = false;
    terminal_restore(terminal);
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    kill(whole_job ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    terminal_resume(terminal);
    session->send_signal(session->owner, SIGCONT, false);
}

// Whether the signal is SIGHUP and the caller ignores it, as under nohup.
static bool is_ignored_hangup(int signal) {
    struct sigaction action;
    return signal == SIGHUP && sigaction(signal, NULL, &action) == 0 &&
           action.sa_handler == SIG_IGN;
}

static void on_signal(void *owner, short revents) {
    Session *session = owner;
    if (!revents) {
        session->abandoned = true;
        return;
    }
    int signal = signals_next(session->signals.fd);
    bool is_ending = signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
    if (!signal || signal == SIGTTIN || signal == SIGTTOU || is_ignored_hangup(signal))
        return;
    session->told_to_end |= is_ending;
    session->told_to_suspend |= signal == SIGTSTP;
    if (is_ending && !session->ended)
        session->result->ending_signal = signal;
    if (session->ended)
        session->abandoned |= is_ending;
    else if (signal == SIGWINCH)
        terminal_resize(&session->streams.terminal);
    else
        session->send_signal(session->owner,
                             is_ending && session->command->signals_kill ? SIGKILL : signal,
                             is_ending);
    if (signal == SIGCONT && !session->ended)
        terminal_resume(&session->streams.terminal);
}

void session_started(Session *session, uint64_t timeout_ms, const uint64_t *output_limit,
                     Fds *fds) {
    const Command *command = session->command;
    uint64_t limit = command->capture ? CAPTURE_LIMIT : UNITS_UNLIMITED;
    if (command->has_output_limit || output_limit)
        limit = command->has_output_limit ? command->output_limit : *output_limit;
    session->started = true;
    session->timeout_ms = timeout_ms;
    streams_start(&session->streams, fds->count ? fds->items[--fds->count] : -1, limit);
}

void session_ended(Session *session, const Stockade__Ended *ended) {
    Result *result = session->result;
    result->ended = *ended;
    result->wall_ms = clock_ms() - session->began_ms;
    session->ended = true;
    bool timed_out = ended->reason == STOCKADE__REASON__REASON_TIMEOUT;
    if (timed_out && !ended->error)
        result->ended.error = arena_printf(&result->arena, "the command timed out after %s",
                                           units_duration_text(session->timeout_ms * 1000).text);
    // After a timeout or a request to end, wait only briefly for the caller to read the remaining
    // output.
    if (timed_out || session->told_to_end)
        session->signals.deadline = clock_ms() + GRACE_MS;
    streams_finish(&session->streams);
}

void session_ended_unreported(Session *session, Stockade__Reason reason, int exit_code,
                              const char *error) {
    Stockade__Ended ended = STOCKADE__ENDED__INIT;
    PROTO_SET(&ended, reason, reason);
    PROTO_SET(&ended, exit_code, exit_code);
    PROTO_SET(&ended, signal, SIGKILL);
    ended.error = error ? arena_strdup(&session->result->arena, error) : NULL;
    session_ended(session, &ended);
}

void session_lost_jail(Session *session) {
    session_ended_unreported(session, STOCKADE__REASON__REASON_SIGNALED, EXIT_SIGNAL_BASE + SIGKILL,
                             "the jail was killed while the command ran");
}

void session_fail(Session *session, const Error *err) {
    session->failure = *err;
    session->abandoned = true;
}

// If any output was lost, the result gets an error, and exit status 0 becomes 125.
static void account_for_output(const Session *session) {
    Result *result = session->result;
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        const Output *output = &session->streams.outputs[i];
        bool lost = output->error || output_busy(output);
        result->truncated |= output->truncated || lost;
        if (!lost || result->ended.error)
            continue;
        result->ended.error =
            arena_printf(&result->arena, "cannot pass on the command's %s: %s",
                         i == OUTPUT_STDERR ? "stderr" : "stdout",
                         output->error ? strerror(output->error) : "nothing reads it");
        if (result->ended.exit_code == 0)
            result->ended.exit_code = EXIT_SETUP_FAILED;
    }
}

// Likewise if reading stdin failed: the command only saw an early end of file.
static void account_for_input(const Session *session) {
    Result *result = session->result;
    int code = session->streams.input.read_error;
    if (!code || result->ended.error)
        return;
    result->ended.error =
        arena_printf(&result->arena, "cannot read the command's stdin: %s", strerror(code));
    if (result->ended.exit_code == 0)
        result->ended.exit_code = EXIT_SETUP_FAILED;
}

int session_open(Session *session, Fds *fds, Error *err) {
    session->began_ms = clock_ms();
    return streams_open(&session->streams, session->loop,
                        session->command->capture ? session->result->captured : NULL,
                        session->command->merge, fds, err);
}

int session_follow(Session *session, Error *err) {
    AUTO_CLOSE int signals = signals_open(handled, err);
    int status = signals < 0 ? -1 : 0;
    session->signals =
        (Watch){.fd = signals, .events = POLLIN, .ready = on_signal, .owner = session};
    loop_add(session->loop, &session->signals);
    while (status == 0 && !session->abandoned &&
           (!session->ended || streams_busy(&session->streams)))
        status = loop_turn(session->loop, err);
    loop_remove(session->loop, &session->signals);
    if (status == 0 && session->failure.code) {
        *err = session->failure;
        return -1;
    }
    account_for_output(session);
    account_for_input(session);
    return status;
}

void session_close(Session *session) {
    streams_close(&session->streams);
}

void session_block_signals(void) {
    signals_block(handled);
}
