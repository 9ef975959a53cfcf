#include "jail/client/stop.h"

#include "jail/base/fd.h"
#include "jail/client/connect.h"
#include "jail/store/pid.h"
#include "jail/store/record.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

// How long the supervisor may take to confirm the request, and to finish after the grace period.
enum { CONFIRM_MS = 5000, FINISH_MS = 30000 };

static uint64_t grace_plus(const Stopper *stopper, uint64_t more_ms) {
    return stopper->grace_ms > UINT64_MAX - more_ms ? UINT64_MAX : stopper->grace_ms + more_ms;
}

static void finish(Stopper *stopper, int lock, const Error *err) {
    stopper_cancel(stopper);
    stopper->stopped(stopper->owner, lock, err);
}

static int kill_process(int pidfd) {
    return syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0) < 0 && errno != ESRCH ? -1 : 0;
}

static void lock_or_retry(Stopper *stopper) {
    Error err;
    int lock = store_lock(stopper->store, false, &err);
    if (lock < 0 && store_is_copying(stopper->store))
        stopper->backoff.began_ms = clock_ms();
    if (lock < 0 && err.code == EAGAIN && !stopper->once)
        stopper->timer.deadline =
            backoff_next(&stopper->backoff, grace_plus(stopper, BACKOFF_LIMIT_MS));
    if (!stopper->timer.deadline)
        finish(stopper, lock, &err);
}

static void on_confirmed(void *owner, const Reply *reply) {
    (void)reply;
    Stopper *stopper = owner;
    stopper->exchange.patience_ms = grace_plus(stopper, FINISH_MS);
    exchange_note_progress(&stopper->exchange);
}

// This is also the success path, because the supervisor closes the connection when the jail has
// stopped.
static void on_connection_ended(void *owner, const Error *cause) {
    Stopper *stopper = owner;
    Error err;
    bool stalled = cause->kind == ERROR_UNRESPONSIVE;
    if (stalled && kill_process(stopper->supervisor) < 0) {
        error_set_errno(&err, "the jail's supervisor does not answer, and cannot be killed");
        finish(stopper, -1, &err);
    } else if (stalled || cause->code == EPIPE || cause->code == ECONNRESET) {
        lock_or_retry(stopper);
    } else {
        finish(stopper, -1, cause);
    }
}

// The socket may be lost. A supervisor that does not make a new one in time is killed.
static void reach_without_socket(Stopper *stopper) {
    if (!supervisor_ask_to_listen(stopper->store)) {
        stopper->unreachable_since = 0;
    } else if (!stopper->unreachable_since) {
        stopper->unreachable_since = clock_ms();
    } else if (clock_ms() - stopper->unreachable_since > grace_plus(stopper, CONFIRM_MS)) {
        AUTO_CLOSE int supervisor = pid_open_supervisor(stopper->store);
        (void)kill_process(supervisor);
        stopper->unreachable_since = 0;
    }
}

static void attempt(void *owner, short revents) {
    (void)revents;
    Stopper *stopper = owner;
    Error err;
    pid_t pid = 0;
    int connection = supervisor_connect(stopper->store, &pid, &err);
    if (connection < 0 && (err.code == ECONNREFUSED || err.code == EAGAIN)) {
        reach_without_socket(stopper);
        lock_or_retry(stopper);
        return;
    }
    stopper->unreachable_since = 0;
    fd_close(&stopper->supervisor);
    if (connection >= 0)
        stopper->supervisor = (int)syscall(SYS_pidfd_open, pid, 0);
    stopper->exchange = (Exchange){stopper->loop,           stopper->store,
                                   &stopper->request,       .patience_ms = CONFIRM_MS,
                                   .replied = on_confirmed, .failed = on_connection_ended,
                                   .owner = stopper};
    if (connection < 0 || exchange_start(&stopper->exchange, connection, pid, &err) < 0)
        finish(stopper, -1, &err);
}

void stopper_start(Stopper *stopper) {
    stopper->is_active = true;
    stopper->supervisor = -1;
    stockade__stop__init(&stopper->stop);
    PROTO_SET(&stopper->stop, grace_ms, stopper->grace_ms);
    stopper->request = REQUEST(STOP, stop, &stopper->stop);
    stopper->timer = (Watch){-1, .deadline = clock_ms(), .ready = attempt, .owner = stopper};
    loop_add(stopper->loop, &stopper->timer);
}

void stopper_cancel(Stopper *stopper) {
    if (!stopper->is_active)
        return;
    stopper->is_active = false;
    loop_remove(stopper->loop, &stopper->timer);
    exchange_close(&stopper->exchange);
    fd_close(&stopper->supervisor);
}

typedef struct {
    int lock;
    Error *err;
} Outcome;

static void keep_outcome(void *owner, int lock, const Error *err) {
    Outcome *outcome = owner;
    outcome->lock = lock;
    if (lock < 0)
        *outcome->err = *err;
}

int named_stop_and_lock(const Store *store, uint64_t grace_ms, Error *err) {
    CLEANUP(loop_free) Loop loop = {0};
    Outcome outcome = {-1, err};
    CLEANUP(stopper_cancel)
    Stopper stopper = {&loop, store, grace_ms, .stopped = keep_outcome, .owner = &outcome};
    stopper_start(&stopper);
    while (stopper.is_active)
        if (loop_turn(&loop, err) < 0)
            return -1;
    return outcome.lock;
}

int named_stop(const Store *store, uint64_t grace_ms, Error *err) {
    Record record;
    bool readable = record_read(store, &record, err) == 0;
    if (!readable && err->code == ENOENT)
        return -1;
    if (readable && record.config->ephemeral)
        return named_remove(store, grace_ms, err);
    AUTO_CLOSE int lock = named_stop_and_lock(store, grace_ms, err);
    if (lock < 0)
        return -1;
    // A restore that is under way may start the jail again, though not while we have the lock.
    AUTO_CLOSE int restore = open(store_path(store, STORE_RESTORE_LOCK), O_RDONLY | O_CLOEXEC);
    if (restore < 0 || flock(restore, LOCK_SH | LOCK_NB) == 0)
        return 0;
    fd_close(&lock);
    (void)TEMP_FAILURE_RETRY(flock(restore, LOCK_SH));
    lock = named_stop_and_lock(store, grace_ms, err);
    return lock < 0 ? -1 : 0;
}

int named_remove(const Store *store, uint64_t grace_ms, Error *err) {
    Record record;
    bool exists = record_read(store, &record, err) == 0 || err->code != ENOENT;
    AUTO_CLOSE int lock = named_stop_and_lock(store, grace_ms, err);
    if (lock < 0) // an ephemeral jail may have removed itself meanwhile
        return exists && err->code == ENOENT ? 0 : -1;
    // A folder without a record is what a killed creation leaves.
    if (store_remove(store, err) < 0)
        return -1;
    return exists ? 0 : store_fail_missing(store, err);
}

static void count_stopped(void *running, int lock, const Error *err) {
    (void)err;
    fd_close(&lock);
    --*(size_t *)running;
}

void named_stop_together(const Store *stores, size_t count, uint64_t grace_ms) {
    enum { MOST_AT_ONCE = 64 }; // each takes two descriptors
    CLEANUP(loop_free) Loop loop = {0};
    AUTO_FREE Stopper *stoppers = xcalloc(count, sizeof *stoppers);
    size_t started = 0, running = 0;
    Error ignored;
    do {
        for (; started < count && running < MOST_AT_ONCE; started++, running++) {
            stoppers[started] = (Stopper){&loop, &stores[started], grace_ms,
                                          .stopped = count_stopped, .owner = &running};
            stopper_start(&stoppers[started]);
        }
    } while (running && loop_turn(&loop, &ignored) == 0);
    for (size_t i = 0; i < started; i++)
        stopper_cancel(&stoppers[i]);
}
