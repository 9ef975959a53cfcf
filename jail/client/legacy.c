#include "jail/client/legacy.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

bool legacy_supports(const Stockade__ClientRequest *request) {
    switch (request->body_case) {
    case BODY(EXEC):
        if (request->exec->user)
            return false;
        return request->exec->mode == STOCKADE__EXEC_MODE__EXEC_DIRECT ||
               (request->exec->mode == STOCKADE__EXEC_MODE__EXEC_DETACHED &&
                request->exec->stdio[0] == STOCKADE__STREAM__STREAM_NULL);
    case BODY(FILE):
    case BODY(INSPECT):
    case BODY(OWN):
    case BODY(NAMESPACES):
        return true;
    case BODY(STOP):
        return !request->stop->has_if_unused_since;
    default:
        return false;
    }
}

int legacy_fail_restart_needed(const Store *store, Error *err) {
    return fail_as(err, ERROR_RESTART_NEEDED, ENOTSUP,
                   "the jail \"%s\" runs under an older stockade; `stockade stop` it, and the next "
                   "call wakes it under this one",
                   store->name);
}

// `size` is storage for the spawn to point at.
static void describe_command(const Stockade__Exec *exec, Stockade__Spawn *spawn,
                             struct winsize *size) {
    spawn->argv = exec->argv;
    spawn->n_argv = exec->n_argv;
    spawn->env = exec->env;
    spawn->n_env = exec->n_env;
    spawn->caller_env = exec->caller_env;
    spawn->n_caller_env = exec->n_caller_env;
    spawn->cwd = exec->cwd;
    spawn->has_timeout_ms = exec->has_timeout_ms;
    spawn->timeout_ms = exec->timeout_ms;
    PROTO_SET(spawn, umask, exec->umask);
    if (exec->mode == STOCKADE__EXEC_MODE__EXEC_DETACHED) {
        PROTO_SET(spawn, detach, true);
        return;
    }
    spawn->stdio = exec->stdio;
    spawn->n_stdio = exec->n_stdio;
    spawn->has_termios = exec->has_termios;
    spawn->termios = exec->termios;
    if (exec->size) {
        *size = (struct winsize){(uint16_t)exec->size->rows, (uint16_t)exec->size->columns,
                                 (uint16_t)exec->size->width_pixels,
                                 (uint16_t)exec->size->height_pixels};
        PROTO_SET(spawn, winsize, ((ProtobufCBinaryData){sizeof *size, (uint8_t *)size}));
    }
}

int legacy_send(int connection, const Stockade__ClientRequest *request, const Fds *fds) {
    Stockade__Request old = STOCKADE__REQUEST__INIT;
    Stockade__Spawn spawn = STOCKADE__SPAWN__INIT;
    Stockade__Stream channel = STOCKADE__STREAM__STREAM_PIPE;
    struct winsize size;
    switch (request->body_case) {
    case BODY(EXEC):
        describe_command(request->exec, &spawn, &size);
        old.spawn = &spawn;
        break;
    case BODY(FILE): // a job whose stdin is the channel, and to which no timeout applies
        spawn.cwd = "/";
        spawn.stdio = &channel;
        spawn.n_stdio = 1;
        PROTO_SET(&spawn, timeout_ms, 0);
        PROTO_SET(&spawn, umask, request->file->umask);
        PROTO_SET(&spawn, file_tool, true);
        old.spawn = &spawn;
        break;
    case BODY(SIGNAL):
        PROTO_SET(&old, signal, (int32_t)request->signal);
        break;
    case BODY(RELEASE):
        PROTO_SET(&old, release, true);
        old.has_output_cut = old.output_cut = request->release->output_cut;
        break;
    case BODY(STOP):
        PROTO_SET(&old, stop_grace_ms, request->stop->grace_ms);
        break;
    case BODY(OWN):
        PROTO_SET(&old, own, true);
        break;
    case BODY(NAMESPACES):
        PROTO_SET(&old, get_namespaces, true);
        break;
    default:
        PROTO_SET(&old, inspect, true);
    }
    return control_send(connection, &old.base, fds);
}

static void *new_message(Arena *arena, const ProtobufCMessageDescriptor *type) {
    void *message = arena_alloc(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

static char *explain_tool_end(Arena *arena, const Stockade__Ended *ended) {
    if (ended->reason == STOCKADE__REASON__REASON_SETUP_FAILED)
        return ended->error;
    const char *cause = ended->error ? ended->error : "the jail's rlimits may leave it too little";
    if (!ended->error && ended->signal)
        cause =
            arena_printf(arena, "it got signal %d (%s)", ended->signal, strsignal(ended->signal));
    return arena_printf(arena, "the file tool ended without an answer; %s", cause);
}

static void translate_end(Arena *arena, bool is_file_tool, const Stockade__Event *event,
                          Stockade__ClientReply *reply) {
    Stockade__Ended *ended = event->ended;
    if (event->job && !ended->outdated && !is_file_tool) {
        reply->body_case = REPLY(ENDED);
        reply->ended = ended;
        return;
    }
    reply->body_case = REPLY(FAILURE);
    reply->failure = new_message(arena, &stockade__failure__descriptor);
    PROTO_SET(reply->failure, code,
              ended->outdated ? STOCKADE__FAILURE_CODE__FAILURE_OUTDATED
                              : STOCKADE__FAILURE_CODE__FAILURE_INTERNAL);
    reply->failure->message = is_file_tool ? explain_tool_end(arena, ended) : ended->error;
}

static Stockade__ProcessStarted *translate_start(Arena *arena, const Stockade__Event *event) {
    Stockade__ProcessStarted *started = new_message(arena, &stockade__process_started__descriptor);
    PROTO_SET(started, id, event->job);
    PROTO_SET(started, pid, event->started->pid);
    PROTO_SET(started, timeout_ms, event->started->timeout_ms);
    started->has_output_limit = event->started->has_output_limit;
    started->output_limit = event->started->output_limit;
    return started;
}

// JailStatus has the field numbers of Status.
static Stockade__JailStatus *translate_status(Arena *arena, const Stockade__Status *status,
                                              Error *err) {
    AUTO_BUFFER Buffer packed = {0};
    char *room = buffer_reserve(&packed, stockade__status__get_packed_size(status));
    buffer_set_length(&packed, stockade__status__pack(status, (uint8_t *)room));
    return protocol_unpack(arena, &stockade__jail_status__descriptor, &packed, err);
}

Stockade__ClientReply *legacy_unpack(Arena *arena, const Stockade__ClientRequest *request,
                                     const Buffer *packet, Error *err) {
    const Stockade__Event *event =
        protocol_unpack(arena, &stockade__event__descriptor, packet, err);
    if (!event)
        return NULL;
    Stockade__ClientReply *reply = new_message(arena, &stockade__client_reply__descriptor);
    bool is_file_tool = request->body_case == BODY(FILE);
    if (event->ended) {
        translate_end(arena, is_file_tool, event, reply);
    } else if (event->started && is_file_tool) {
        reply->body_case = REPLY(ACCEPTED);
    } else if (event->started) {
        reply->body_case = REPLY(STARTED);
        reply->started = translate_start(arena, event);
    } else if (event->stopped) {
        reply->body_case = REPLY(SUSPENDED);
    } else if (event->status && request->body_case == BODY(INSPECT)) {
        reply->body_case = REPLY(STATUS);
        reply->status = translate_status(arena, event->status, err);
        return reply->status ? reply : NULL;
    } else if (event->status) {
        reply->body_case = REPLY(DONE);
    } else { // nothing that a client acts on, but a sign of life
        reply->body_case = REPLY(PONG);
        reply->pong = new_message(arena, &stockade__pong__descriptor);
    }
    return reply;
}
