#include "jail/client/call.h"

#include "jail/base/fd.h"
#include "jail/client/connect.h"

#include <errno.h>

enum { MOST_TRIES = 20 };

static void fail_call(Call *call, const Error *err) {
    call_close(call);
    call->failed(call->owner, err);
}

static void on_reply(void *owner, const Reply *reply) {
    Call *call = owner;
    // The descriptors were kept until now in case the request had to be sent again.
    fds_close(&call->fds);
    call->supervisor = call->exchange.supervisor;
    call->replied(call->owner, reply);
}

static void on_exchange_failed(void *owner, const Error *cause) {
    Call *call = owner;
    bool repeats = !call->exchange.answered &&
                   (cause->code == ECONNRESET ||
                    (cause->code == EPIPE && request_is_repeatable(&call->request)));
    if (repeats && ++call->tries < MOST_TRIES) {
        opener_start(&call->opener);
        return;
    }
    Error err = *cause;
    if (repeats)
        error_set(&err, EPERM, "the jail \"%s\" keeps closing the connection", call->store->name);
    fail_call(call, &err);
}

static void on_opened(void *owner, int connection, const Error *cause) {
    Call *call = owner;
    Error err;
    if (connection < 0) {
        fail_call(call, cause);
    } else if (call->supervisor && call->supervisor != call->opener.supervisor) {
        fd_close(&connection);
        supervisor_fail_not_running(call->store, &err);
        fail_call(call, &err);
    } else if (exchange_start(&call->exchange, connection, call->opener.supervisor, &err) < 0) {
        fail_call(call, &err);
    }
}

void call_start(Call *call) {
    call->is_active = true;
    call->tries = 0;
    call->exchange = (Exchange){call->loop,        call->store, &call->request,     &call->fds,
                                call->patience_ms, on_reply,    on_exchange_failed, .owner = call};
    call->opener = (Opener){call->loop,    call->store,
                            call->options, call->options ? OPEN_AWAKE : OPEN_IF_RUNNING,
                            on_opened,     .owner = call};
    opener_start(&call->opener);
}

void call_close(Call *call) {
    call->is_active = false;
    opener_cancel(&call->opener);
    exchange_close(&call->exchange);
    fds_close(&call->fds);
}
