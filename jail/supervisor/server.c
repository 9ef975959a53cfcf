#include "jail/supervisor/server.h"

#include <errno.h>
#include <string.h>

uint64_t server_clock(const Server *server) {
    return (server_is_paused(server) ? server->pause.since_ms : clock_ms()) -
           server->pause.total_ms;
}

uint32_t server_new_job(Server *server) {
    return server->last_job = server->last_job % UINT32_MAX + 1;
}

int server_send(Server *server, const Stockade__Request *request, Fds *fds) {
    // The tag names the job to fail, should a queued Spawn turn out to be unsendable.
    return send_queue_send(&server->to_init, server->jail.control, &request->base, fds,
                           request->spawn ? request->job : 0);
}

bool server_init_has_spoken(const Server *server) {
    return poll(&(struct pollfd){.fd = server->init.fd, .events = POLLIN}, 1, 0) > 0;
}

void server_lose_init(Server *server) {
    // If init has gone, reading from it will tell why.
    if (errno == EPIPE || errno == ECONNRESET)
        return;
    error_set_errno(&server->failure, "cannot send to the jail's init");
    server->over = true;
}

void server_order(Server *server, const Stockade__Request *request, Fds *fds) {
    if (server_send(server, request, fds) < 0)
        server_lose_init(server);
}

// As in the kernel, a signal that is already waiting is not added again.
static void hold(Buffer *held, JobSignal signal) {
    for (size_t at = 0; at < held->length; at += sizeof signal)
        if (memcmp(held->data + at, &signal, sizeof signal) == 0)
            return;
    buffer_add(held, &signal, sizeof signal);
}

void server_signal_job(Server *server, uint32_t job, int signal) {
    if (server_is_paused(server)) {
        hold(&server->pause.held, (JobSignal){job, signal});
        return;
    }
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    PROTO_SET(&request, job, job);
    if (signal)
        PROTO_SET(&request, signal, signal);
    else
        PROTO_SET(&request, kill, true);
    server_order(server, &request, NULL);
}
