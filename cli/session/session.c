#include "cli/session/session.h"

#include "cli/session/streams.h"
#include "jail/base/fd.h"
#include "jail/base/signals.h"
#include "jail/config/units.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

// The jail's init enforces the timeout. This long after, the session stops waiting for it.
enum { BACKSTOP_MS = GRACE_MS + 4000 };

// With SIGTTIN and SIGTTOU blocked, the terminal gives errors instead of stopping us.
static const int handled[] = {SIGTERM, SIGINT,  SIGHUP,   SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM,
                              SIGTSTP, SIGCONT, SIGWINCH, SIGTTIN, SIGTTOU, 0};

typedef struct {
    const Command *command;
    Result *result;
    Streams streams;
    Watch channel, signals;
    uint64_t began_ms, timeout_ms;
    bool started, ended;
    bool owes_release;
    bool unread;    // the other side left without having read the request
    int read_error; // of the channel
    bool told_to_suspend, told_to_end;
    bool abandoned; // waiting is over, whatever is unwritten
} Session;

static void send_signal(const Session *session, int signal) {
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    PROTO_SET(&request, signal, signal);
    // If the other side is gone, the channel reads as closed.
    (void)!control_send(session->channel.fd, &request.base, NULL);
}

// The command has stopped, so this process does too, and its shell takes the terminal back.
static void suspend(Session *session) {
    Terminal *terminal = &session->streams.terminal;
    if (!session->told_to_suspend && !terminal->is_raw)
        return;
    // A raw terminal has sent no signal to the rest of our job. Only the user's key stops that.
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
    send_signal(session, SIGCONT);
}

// As under nohup.
static bool is_ignored_hangup(int signal) {
    struct sigaction action;
    return signal == SIGHUP && sigaction(signal, NULL, &action) == 0 &&
           action.sa_handler == SIG_IGN;
}

static void on_signal(void *owner, short revents) {
    (void)revents;
    Session *session = owner;
    int signal = signals_next(session->signals.fd);
    bool is_ending = signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
    if (!signal || signal == SIGTTIN || signal == SIGTTOU || is_ignored_hangup(signal))
        return;
    session->told_to_end |= is_ending;
    session->told_to_suspend |= signal == SIGTSTP;
    if (session->ended)
        session->abandoned |= is_ending;
    else if (signal == SIGWINCH)
        terminal_resize(&session->streams.terminal);
    else
        send_signal(session, is_ending && session->command->signals_kill ? SIGKILL : signal);
    if (is_ending && !session->ended)
        session->result->ending_signal = signal;
    if (signal == SIGCONT && !session->ended)
        terminal_resume(&session->streams.terminal);
}

static void on_started(Session *session, const Stockade__Started *started, Fds *fds) {
    const Command *command = session->command;
    uint64_t limit = command->capture ? CAPTURE_LIMIT : UNITS_UNLIMITED;
    if (command->has_output_limit || started->has_output_limit)
        limit = command->has_output_limit ? command->output_limit : started->output_limit;
    session->started = true;
    session->timeout_ms = started->timeout_ms;
    if (started->timeout_ms)
        session->channel.deadline = clock_ms() + started->timeout_ms + BACKSTOP_MS;
    streams_start(&session->streams, fds->count ? fds->items[--fds->count] : -1, limit);
}

static void on_ended(Session *session, const Stockade__Ended *ended) {
    Result *result = session->result;
    result->ended = *ended;
    result->wall_ms = clock_ms() - session->began_ms;
    session->ended = true;
    session->channel.events = 0;
    bool timed_out = ended->reason == STOCKADE__REASON__REASON_TIMEOUT;
    if (timed_out && !ended->error)
        result->ended.error = arena_printf(&result->arena, "the command timed out after %s",
                                           units_duration_text(session->timeout_ms * 1000).text);
    // Whoever wanted it over does not want to wait for a reader that never reads.
    if (timed_out || session->told_to_end)
        session->channel.deadline = clock_ms() + GRACE_MS;
    streams_finish(&session->streams);
}

static void end_without_word(Session *session, Stockade__Reason reason, int exit_code,
                             const char *error) {
    Stockade__Ended ended = STOCKADE__ENDED__INIT;
    PROTO_SET(&ended, reason, reason);
    PROTO_SET(&ended, exit_code, exit_code);
    PROTO_SET(&ended, signal, SIGKILL);
    ended.error = (char *)error;
    on_ended(session, &ended);
}

static void on_deadline(Session *session) {
    if (session->ended)
        session->abandoned = true;
    else if (poll(&(struct pollfd){.fd = session->channel.fd, .events = POLLIN}, 1, 0) > 0)
        session->channel.deadline = clock_ms() + GRACE_MS; // we were suspended, and news is waiting
    else
        end_without_word(session, STOCKADE__REASON__REASON_TIMEOUT, EXIT_TIMEOUT, NULL);
}

static void on_event(void *owner, short revents) {
    Session *session = owner;
    if (!revents) {
        on_deadline(session);
        return;
    }
    AUTO_ARENA Arena arena = {0};
    Stockade__Event *event = NULL;
    Fds fds;
    int received = control_receive_event(session->channel.fd, &arena, &event, &fds);
    if (received < 0) {
        session->read_error = errno;
        session->abandoned = true;
    } else if (!received) {
        session->unread |= errno == ECONNRESET;
        if (session->started)
            end_without_word(session, STOCKADE__REASON__REASON_SIGNALED, EXIT_SIGNAL_BASE + SIGKILL,
                             "the jail was killed while the command ran");
        else
            session->abandoned = true;
    } else if (event->started && !session->started) {
        on_started(session, event->started, &fds);
    } else if (event->ended) {
        arena_adopt(&session->result->arena, &arena);
        session->owes_release = event->job != 0; // only a named jail numbers its jobs
        on_ended(session, event->ended);
    } else if (event->stopped) {
        suspend(session);
    }
    fds_close(&fds);
}

// Output that did not arrive must not pass for a success.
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

// The command took the failure for the end of its input.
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

static int send_spawn(Session *session, Loop *loop, Stockade__Request *request, Error *err) {
    const Command *command = session->command;
    CLEANUP(fds_close) Fds fds = {0};
    if (streams_open(&session->streams, loop, command->capture ? session->result->captured : NULL,
                     command->merge, request->spawn, &fds, err) < 0)
        return -1;
    if (control_send(session->channel.fd, &request->base, &fds) == 0)
        return 0;
    // If the other side has left, it may have said why.
    session->unread = errno == EPIPE || errno == ECONNRESET;
    if (errno == EMSGSIZE)
        return fail(err, E2BIG,
                    "the command's arguments and variables are over the limit of %d MiB",
                    PACKET_MAX_SIZE >> 20);
    return session->unread ? 0 : fail_errno(err, "cannot send the command to the jail");
}

// What the command left running may still write, so the supervisor takes over the reading.
static void release(const Session *session) {
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    Fds fds = {0};
    PROTO_SET(&request, release, true);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        if (session->streams.outputs[i].truncated)
            PROTO_SET(&request, output_cut, true);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        if (session->streams.outputs[i].source >= 0)
            fds.items[fds.count++] = session->streams.outputs[i].source;
    (void)!control_send(session->channel.fd, &request.base, &fds);
}

static int follow(Session *session, Loop *loop, Error *err) {
    AUTO_CLOSE int signals = signals_open(handled, err);
    int status = signals < 0 ? -1 : 0;
    session->signals =
        (Watch){.fd = signals, .events = POLLIN, .ready = on_signal, .owner = session};
    loop_add(loop, &session->signals);
    loop_add(loop, &session->channel);
    while (status == 0 && !session->abandoned &&
           (!session->ended || streams_busy(&session->streams)))
        status = loop_turn(loop, err);
    loop_remove(loop, &session->signals);
    loop_remove(loop, &session->channel);
    if (status == 0 && (errno = session->read_error))
        return fail_errno(err, "cannot read from the jail");
    if (status == 0 && !session->ended)
        return fail(err, session->unread ? ECONNRESET : EPIPE,
                    "the jail ended before the command started");
    account_for_output(session);
    account_for_input(session);
    return status;
}

int session_run(Loop *loop, int channel, const Command *command, Stockade__Request *request,
                Result *result, Error *err) {
    Session session = {.command = command, .result = result, .began_ms = clock_ms()};
    session.channel =
        (Watch){.fd = channel, .events = POLLIN, .ready = on_event, .owner = &session};
    int status = send_spawn(&session, loop, request, err) < 0 ? -1 : follow(&session, loop, err);
    if (status == 0 && session.owes_release)
        release(&session);
    streams_close(&session.streams);
    return status;
}

void session_block_signals(void) {
    signals_block(handled);
}
