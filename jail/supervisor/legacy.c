#include "jail/supervisor/legacy.h"

#include "jail/supervisor/stop.h"

#include <errno.h>

void legacy_answer(Client *client, Arena *arena, const Buffer *packet) {
    Error err;
    const Stockade__Request *request =
        protocol_unpack(arena, &stockade__request__descriptor, packet, &err);
    if (request && request->has_stop_grace_ms) {
        // There is no reply: the end of the connection says that the jail has stopped.
        client->state = CLIENT_STOP;
        client->server->stopped_by_client = true;
        stop_begin(client->server, "requested", request->stop_grace_ms);
        return;
    }
    error_set(&err, ENOTSUP,
              "the jail runs under a newer stockade; use that one, or `stockade stop` the jail");
    Stockade__Ended ended = control_failure(&err, EXIT_SETUP_FAILED);
    (void)!control_send_ended(client->watch.fd, 0, &ended);
    clients_close(client);
}
