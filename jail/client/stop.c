#include "jail/client/stop.h"

#include "jail/base/fd.h"
#include "jail/client/backoff.h"
#include "jail/store/record.h"
#include "jail/store/socket.h"
#include "jail/wire/control.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

// On top of the grace. An ephemeral jail's files are deleted in this time too.
enum { ANSWER_MS = 30000 };

// A supervisor that stops says nothing.
static int read_refusal(int connection, Error *err) {
    AUTO_ARENA Arena arena = {0};
    Stockade__Event *event = NULL;
    CLEANUP(fds_close) Fds fds = {0};
    if (control_receive_event(connection, &arena, &event, &fds) > 0 && event->ended &&
        event->ended->error)
        return fail(err, EPERM, "%s", event->ended->error);
    return 0;
}

int named_halt(int connection, uint64_t grace_ms, Error *err) {
    AUTO_CLOSE int supervisor = (int)syscall(SYS_pidfd_open, socket_peer(connection), 0);
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    PROTO_SET(&request, stop_grace_ms, grace_ms);
    if (control_send(connection, &request.base, NULL) < 0 && errno != EPIPE && errno != ECONNRESET)
        return fail_errno(err, "cannot ask the jail to stop");
    struct pollfd end = {.fd = connection, .events = POLLIN};
    int wait_ms = grace_ms > INT_MAX - ANSWER_MS ? -1 : (int)grace_ms + ANSWER_MS;
    if (TEMP_FAILURE_RETRY(poll(&end, 1, wait_ms)) > 0)
        return read_refusal(connection, err);
    if (syscall(SYS_pidfd_send_signal, supervisor, SIGKILL, NULL, 0) < 0)
        return fail_errno(err, "the jail's supervisor does not answer, and cannot be killed");
    return 0;
}

int named_stop_and_lock(const Store *store, uint64_t grace_ms, Error *err) {
    for (Backoff backoff = {0};;) {
        AUTO_CLOSE int connection = socket_connect(store, err);
        if (connection < 0 ? err->code != ECONNREFUSED : named_halt(connection, grace_ms, err) < 0)
            return -1;
        int lock = store_lock(store, false, err);
        if (lock >= 0 || err->code != EAGAIN || !backoff_wait(&backoff))
            return lock;
    }
}

int named_stop(const Store *store, uint64_t grace_ms, Error *err) {
    Record record;
    bool readable = record_read(store, &record, err) == 0;
    if (!readable && err->code == ENOENT)
        return -1;
    if (readable && record.config->ephemeral)
        return named_remove(store, grace_ms, err);
    AUTO_CLOSE int lock = named_stop_and_lock(store, grace_ms, err);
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
