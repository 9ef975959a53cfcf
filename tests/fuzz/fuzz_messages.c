// The packed messages, each read as stockade reads it and then reported. The first byte chooses
// the kind. No request is carried out.
#include "tests/fuzz/fuzz.h"

#include "cli/command_options.h"
#include "cli/file_report.h"
#include "cli/jail_view.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/base/path.h"
#include "jail/launch/spawn.h"
#include "jail/stage/bases.h"
#include "jail/wire/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

// Releases the report.
static void check_report(json_t *report) {
    AUTO_FREE char *text = json_dumps(report, 0);
    json_t *read = text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
    REQUIRE(json_equal(read, report));
    json_decref(read);
    json_decref(report);
}

static Config *default_config(Arena *arena) {
    Error err;
    Config *config = config_new(arena);
    REQUIRE(config_validate(config, &err) == 0);
    return config;
}

static void check_event(const Stockade__Event *event) {
    if (event->ended)
        check_report(result_json(&(Result){.ended = *event->ended}, false));
}

static void check_status(Arena *arena, Stockade__JailStatus *status) {
    JailView view = {.store = &(Store){.arena = arena, .folder = "/dev/null/jail"},
                     .record = {.name = "jail", .config = default_config(arena)},
                     .status = status};
    AUTO_BUFFER Buffer text = {0};
    jail_view_describe(&text, &view);
    jail_view_add_commands(&text, &view);
    REQUIRE(!strchr(buffer_text(&text), '\033'));
    check_report(jail_view_json(&view));
}

static void check_request(Arena *arena, const Stockade__Request *request) {
    if (!request->spawn)
        return;
    Strings caller = {0};
    strings_add(arena, &caller, "TERM=dumb");
    spawn_complete(arena, default_config(arena), caller.items, request->spawn);
    REQUIRE(request->spawn->cwd[0] == '/');
}

static void check_control(Arena *arena, Input input, bool is_event) {
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0);
    AUTO_CLOSE int sender = ends[0], receiver = ends[1];
    REQUIRE(send(sender, input.data, input.length, 0) >= 0);
    fd_close(&sender);
    Fds fds = {0};
    Stockade__Event *event = NULL;
    Stockade__Request *request = NULL;
    int status = is_event ? control_receive_event(receiver, arena, &event, &fds)
                          : control_receive_request(receiver, arena, &request, &fds);
    REQUIRE(!fds.count && (status > 0) == (event || request));
    if (event)
        check_event(event);
    if (request)
        check_request(arena, request);
}

static void check_file_message(Arena *arena, const Buffer *payload) {
    const Stockade__FileRequest *request =
        protocol_unpack(arena, &stockade__file_request__descriptor, payload, &(Error){0});
    if (request)
        REQUIRE(!request->old_text.len || request->old_text.data);
    const Stockade__FileReply *reply =
        protocol_unpack(arena, &stockade__file_reply__descriptor, payload, &(Error){0});
    for (Stockade__Tool tool = STOCKADE__TOOL__TOOL_READ;
         reply && tool <= STOCKADE__TOOL__TOOL_GREP; tool++) {
        AUTO_BUFFER Buffer text = {0};
        file_reply_lines(&text, tool, reply);
        file_reply_skips(&text, reply);
        check_report(file_reply_json(tool, reply, NULL));
    }
}

static void check_frames(Arena *arena, Input input) {
    enum { LIMIT = 4096 };
    AUTO_CLOSE int channel = memory_file(input);
    AUTO_BUFFER Buffer payload = {0};
    for (int kind; (kind = channel_receive(channel, &payload, LIMIT)) > 0;)
        REQUIRE(kind <= FRAME_END && payload.length <= LIMIT);
    REQUIRE(errno == EPIPE || errno == EPROTO);
    buffer_set_length(&payload, 0);
    buffer_add(&payload, input.data, input.length);
    check_file_message(arena, &payload);
}

// Whatever the strict decoder takes has no unknown field, and can be packed and decoded again.
static void check_strict(Arena *arena, Input input) {
    const ProtobufCMessageDescriptor *types[] = {
        &stockade__client_request__descriptor, &stockade__client_reply__descriptor,
        &stockade__file_reply__descriptor,     &stockade__event__descriptor,
        &stockade__tool_done__descriptor,      &stockade__jail_status__descriptor};
    AUTO_BUFFER Buffer packed = {0};
    buffer_add(&packed, input.data, input.length);
    for (size_t i = 0; i < COUNT(types); i++) {
        Error err;
        ProtobufCMessage *message = protocol_unpack(arena, types[i], &packed, &err);
        REQUIRE(message ? !message->n_unknown_fields : err.code == ENOTSUP || err.code == EBADMSG);
        if (!message)
            continue;
        AUTO_BUFFER Buffer again = {0};
        char *room = buffer_reserve(&again, protobuf_c_message_get_packed_size(message));
        buffer_set_length(&again, protobuf_c_message_pack(message, (uint8_t *)room));
        REQUIRE(protocol_unpack(arena, types[i], &again, &err));
        if (types[i] == &stockade__jail_status__descriptor)
            check_status(arena, (Stockade__JailStatus *)message);
    }
}

// Whatever was read can be saved, and each of its paths is found afterwards.
static void check_layer(Arena *arena, const char *folder) {
    Error err = {0};
    AUTO_LAYER Layer layer = LAYER_NONE, saved = LAYER_NONE;
    if (!succeeded(layer_open(arena, folder, folder, false, &layer, &err), &err))
        return;
    REQUIRE(bases_save(&layer, &err) == 0);
    layer_close(&layer);
    REQUIRE(layer_open(arena, folder, folder, false, &saved, &err) == 0);
    REQUIRE(saved.bases->n_items == layer.bases->n_items);
    for (size_t i = 0; i < layer.bases->n_items; i++)
        REQUIRE(bases_find(&saved, layer.bases->items[i]->path));
}

static void check_bases(Arena *arena, Input input) {
    const char *parent = getenv("TMPDIR");
    char *made = mkdtemp(path_join(arena, parent ? parent : "/tmp", "stockade-fuzz-XXXXXX"));
    AUTO_FREE char *folder = made ? realpath(made, NULL) : NULL;
    REQUIRE(folder && mkdir(path_join(arena, folder, "upper"), 0700) == 0);
    AUTO_CLOSE int file =
        open(path_join(arena, folder, "bases"), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(file >= 0 && fd_write_all(file, input.data, input.length) == 0);
    check_layer(arena, folder);
    REQUIRE(folder_empty(AT_FDCWD, folder, NULL) == 0 && rmdir(folder) == 0);
}

void fuzz(Arena *arena, Input input) {
    char letter = take_byte(&input);
    if (letter == 'e' || letter == 'r')
        check_control(arena, input, letter == 'e');
    else if (letter == 'f')
        check_frames(arena, input);
    else if (letter == 'p')
        check_strict(arena, input);
    else if (letter == 'b')
        check_bases(arena, input);
}
