#include "jail/wire/control.h"

#include "jail/config/allocator.h"
#include "jail/config/units.h"

#include <errno.h>
#include <signal.h>

int control_send(int socket, const ProtobufCMessage *message, const Fds *fds) {
    AUTO_FREE uint8_t *packed = xrealloc(NULL, protobuf_c_message_get_packed_size(message));
    return packet_send(socket, packed, protobuf_c_message_pack(message, packed), fds);
}

static int receive(int socket, Arena *arena, const ProtobufCMessageDescriptor *descriptor,
                   ProtobufCMessage **message, Fds *fds) {
    AUTO_BUFFER Buffer packed = {0};
    int status = packet_receive(socket, &packed, fds);
    if (status == 0 || (status < 0 && (errno != EMFILE || !packed.length)))
        return status;
    ProtobufCAllocator allocator = arena_allocator(arena);
    *message = protobuf_c_message_unpack(descriptor, &allocator, packed.length,
                                         (const uint8_t *)packed.data);
    if (status < 0)
        errno = EMFILE;
    if (*message)
        return status;
    fds_close(fds);
    errno = EBADMSG;
    return -1;
}

int control_receive_request(int socket, Arena *arena, Stockade__Request **request, Fds *fds) {
    ProtobufCMessage *message = NULL;
    int status = receive(socket, arena, &stockade__request__descriptor, &message, fds);
    *request = (Stockade__Request *)message;
    return status;
}

int control_receive_event(int socket, Arena *arena, Stockade__Event **event, Fds *fds) {
    ProtobufCMessage *message = NULL;
    int status = receive(socket, arena, &stockade__event__descriptor, &message, fds);
    *event = (Stockade__Event *)message;
    return status;
}

Stockade__Ended control_failure(const Error *err, int exit_code) {
    Stockade__Ended ended = STOCKADE__ENDED__INIT;
    PROTO_SET(&ended, reason, STOCKADE__REASON__REASON_SETUP_FAILED);
    PROTO_SET(&ended, exit_code, exit_code);
    ended.error = (char *)err->text;
    return ended;
}

int control_send_ended(int socket, uint32_t job, Stockade__Ended *ended) {
    Stockade__Event event = STOCKADE__EVENT__INIT;
    PROTO_SET(&event, job, job);
    event.ended = ended;
    return control_send(socket, &event.base, NULL);
}

void control_out_of_memory(Arena *arena, Stockade__Ended *ended, uint64_t limit) {
    PROTO_SET(ended, reason, STOCKADE__REASON__REASON_MEMORY);
    PROTO_SET(ended, exit_code, EXIT_SIGNAL_BASE + SIGKILL);
    PROTO_SET(ended, signal, SIGKILL);
    ended->error = arena_printf(
        arena, "the command was killed, because the jail ran out of memory (the limit is %s)",
        units_size_text(limit).text);
}

void control_add_warning(Arena *arena, Stockade__Ended *ended, const char *text) {
    char **all = arena_alloc(arena, (ended->n_warnings + 1) * sizeof(char *));
    for (size_t i = 0; i < ended->n_warnings; i++)
        all[i] = ended->warnings[i];
    all[ended->n_warnings++] = arena_strdup(arena, text);
    ended->warnings = all;
}

void control_add_cap_warning(Arena *arena, Stockade__Ended *ended, const char *text) {
    control_add_warning(arena, ended, text);
    ARENA_PUSH(arena, ended->cap_warnings, ended->n_cap_warnings, arena_strdup(arena, text));
}

void control_explain_lost_start(Error *err) {
    error_set_errno(err, "cannot report the command's start, so it was killed");
}
