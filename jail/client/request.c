#include "jail/client/request.h"

#include "jail/base/fd.h"
#include "jail/store/socket.h"

#include <errno.h>
#include <sys/socket.h>

enum { INSPECT_WAIT_S = 20 };

int named_ask(int connection, Arena *arena, const Stockade__Request *request, const Fds *fds,
              Stockade__Event **event, Error *err) {
    Fds none;
    bool unsent = control_send(connection, &request->base, fds) < 0;
    // If the other side has left, it may have said why.
    if (unsent && errno != EPIPE && errno != ECONNRESET)
        return fail_errno(err, "cannot send a request to the jail");
    int received = control_receive_event(connection, arena, event, &none);
    if (received < 0)
        return fail_errno(err, "the jail's supervisor does not answer");
    if (received == 0)
        return fail(err, unsent || errno ? ECONNRESET : EPIPE, "the jail ended before it answered");
    if ((*event)->ended && !(*event)->job)
        return fail(err, EPERM, "%s", (*event)->ended->error);
    return 0;
}

int named_inspect(const Store *store, Stockade__JailStatus **status, Error *err) {
    *status = NULL;
    AUTO_CLOSE int connection = socket_connect(store, err);
    if (connection < 0)
        return err->code == ECONNREFUSED ? 0 : -1;
    struct timeval timeout = {.tv_sec = INSPECT_WAIT_S};
    (void)setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    Stockade__Event *event = NULL;
    PROTO_SET(&request, inspect, true);
    if (named_ask(connection, store->arena, &request, NULL, &event, err) < 0)
        return err->code == ECONNRESET || err->code == EPIPE ? 0 : -1;
    AUTO_BUFFER Buffer packed = {0};
    uint8_t *bytes =
        (uint8_t *)buffer_reserve(&packed, stockade__status__get_packed_size(event->status));
    buffer_set_length(&packed, stockade__status__pack(event->status, bytes));
    *status = protocol_unpack(store->arena, &stockade__jail_status__descriptor, &packed, err);
    return *status ? 0 : -1;
}

void named_inspect_all(Inspection *items, size_t count, const Stockade__Inspect *what,
                       uint64_t patience_ms) {
    (void)what, (void)patience_ms;
    for (size_t i = 0; i < count; i++)
        if (named_inspect(items[i].store, &items[i].status, &items[i].error) == 0)
            items[i].error.code = 0;
}
