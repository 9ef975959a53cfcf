// Keeping a named jail's files still.
#include "jail/client/hold.h"

#include "jail/base/fd.h"
#include "jail/client/call.h"
#include "jail/store/parts.h"

#include <errno.h>
#include <unistd.h>

typedef struct {
    Call call;
    int connection, owner;
    Error *err;
} Request;

static void keep_connection(void *owner, const Reply *reply) {
    Request *request = owner;
    request->connection = fd_take(&request->call.exchange.connection.fd);
    if (reply->fds->count)
        request->owner = reply->fds->items[--reply->fds->count];
    call_close(&request->call);
}

static void keep_error(void *owner, const Error *err) {
    *((Request *)owner)->err = *err;
}

// Returns the connection that holds the jail.
static int ask_supervisor(const Store *store, int *owner, Error *err) {
    CLEANUP(loop_free) Loop loop = {0};
    Request request = {.connection = -1, .owner = -1, .err = err};
    request.call = (Call){&loop,
                          store,
                          .request = EMPTY_REQUEST(HOLD, hold),
                          .replied = keep_connection,
                          .failed = keep_error,
                          .owner = &request};
    call_start(&request.call);
    while (request.call.is_active)
        if (loop_turn(&loop, err) < 0)
            call_close(&request.call);
    *owner = request.owner;
    return request.connection;
}

// Returns false once it is time to give up.
static bool wait_for_turn(const Store *store, Backoff *backoff) {
    if (store_is_copying(store))
        backoff->began_ms = clock_ms();
    uint64_t next = backoff_next(backoff, BACKOFF_LIMIT_MS), now = clock_ms();
    if (next > now)
        usleep((useconds_t)(next - now) * 1000);
    return next;
}

int hold_take(const Store *store, Hold *hold, Error *err) {
    *hold = HOLD_NONE;
    for (Backoff backoff = {0};;) {
        if ((hold->lock = store_lock(store, false, err)) >= 0)
            return parts_finish(store, err);
        if (err->code != EAGAIN)
            return -1;
        Error refusal;
        if ((hold->connection = ask_supervisor(store, &hold->owner, &refusal)) >= 0)
            return 0;
        // These come from a jail that is starting or stopping, or that another caller has locked.
        if (refusal.kind != ERROR_NOT_RUNNING && refusal.code != EAGAIN) {
            *err = refusal;
            return -1;
        }
        if (!wait_for_turn(store, &backoff))
            return -1;
    }
}

bool hold_is_intact(const Hold *hold) {
    return hold->lock >= 0 ||
           poll(&(struct pollfd){.fd = hold->connection, .events = POLLRDHUP}, 1, 0) == 0;
}

void hold_release(Hold *hold) {
    fd_close(&hold->lock);
    fd_close(&hold->connection);
    fd_close(&hold->owner);
}

int hold_await_restore(const Store *store, Error *err) {
    for (Backoff backoff = {0}; parts_are_changing(store);) {
        AUTO_CLOSE int lock = store_lock(store, false, err);
        if (lock >= 0)
            return parts_finish(store, err);
        if (err->code != EAGAIN || !wait_for_turn(store, &backoff))
            return -1;
    }
    return 0;
}
