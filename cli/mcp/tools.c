#include "cli/mcp/tools.h"

#include "cli/file_report.h"
#include "cli/mcp/schema.h"

#include "cli/session/exec.h"
#include "jail/base/fd.h"
#include "jail/client/files.h"
#include "jail/client/stop.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Under the kernel's limit for one argument.
enum { LONGEST_ARGUMENT = 100 << 10 };
enum { MOST_DENIALS = 5 };

typedef struct {
    const McpJail *jail;
    const json_t *arguments;
    Buffer text;
    bool failed;
} Call;

static char *text_of(const Call *call, const char *name) {
    return (char *)json_string_value(json_object_get(call->arguments, name));
}

static ProtobufCBinaryData bytes_of(const Call *call, const char *name) {
    return (ProtobufCBinaryData){json_string_length(json_object_get(call->arguments, name)),
                                 (uint8_t *)text_of(call, name)};
}

static bool flag_of(const Call *call, const char *name) {
    return json_is_true(json_object_get(call->arguments, name));
}

static uint64_t number_of(const Call *call, const char *name, uint64_t otherwise) {
    const json_t *value = json_object_get(call->arguments, name);
    return json_is_number(value) ? (uint64_t)json_number_value(value) : otherwise;
}

// The model chooses the timeout, but never a longer one than the config's.
static int choose_timeout(const Call *call, Command *command, Error *err) {
    Record record;
    if (record_read(&call->jail->store, &record, err) < 0)
        return -1;
    uint64_t most = record.config->timeout_ms;
    uint64_t wanted = number_of(call, "timeout", most ? most : EXEC_SECONDS) * 1000;
    command->has_timeout = true;
    command->timeout_ms = most && most < wanted ? most : wanted;
    return 0;
}

// A script too long for an argument reaches the shell on stdin.
static int choose_argv(Arena *arena, const char *script, Command *command, Error *err) {
    size_t length = strlen(script);
    if (length > LONGEST_ARGUMENT) {
        AUTO_CLOSE int file = memfd_create("script", MFD_CLOEXEC);
        if (file < 0 || fd_write_all(file, script, length) < 0 || lseek(file, 0, SEEK_SET) < 0 ||
            dup2(file, STDIN_FILENO) < 0)
            return fail_errno(err, "cannot hand over the command");
        script = "stockade_script=$(cat) && eval \"$stockade_script\"";
    }
    const char *words[] = {
        "/bin/sh", "-c",
        "[ -x /bin/bash ] && exec /bin/bash -c -- \"$1\"; exec /bin/sh -c -- \"$1\"", "sh", script};
    for (size_t i = 0; i < COUNT(words); i++)
        strings_add(arena, &command->argv, words[i]);
    return 0;
}

static void describe_end(Call *call, const Result *result) {
    const Stockade__Ended *ended = &result->ended;
    call->failed = ended->exit_code != 0;
    if (result->truncated)
        buffer_add_text(&call->text, "\n[the output was cut at the sandbox's limit]");
    for (size_t i = 0; i < ended->n_denied && i < MOST_DENIALS; i++)
        buffer_printf(&call->text, "\n[the sandbox's network policy refused %s, port %u]",
                      ended->denied[i]->host, ended->denied[i]->port);
    if (ended->n_denied > MOST_DENIALS)
        buffer_printf(&call->text, "\n[and at least %zu more destinations]",
                      ended->n_denied - MOST_DENIALS);
    for (size_t i = 0; i < ended->n_cap_warnings; i++)
        buffer_printf(&call->text, "\n[%s]", ended->cap_warnings[i]);
    if (ended->error)
        buffer_printf(&call->text, "\n[%s]", ended->error);
    if (call->failed)
        buffer_printf(&call->text, "\n[exit code %d]", ended->exit_code);
}

static int call_exec(Call *call, Error *err) {
    const Store *store = &call->jail->store;
    Command command = {.cwd = text_of(call, "cwd"), .merge = true};
    CLEANUP(result_free) Result result = {0};
    if (choose_timeout(call, &command, err) < 0 ||
        choose_argv(store->arena, text_of(call, "command"), &command, err) < 0 ||
        named_exec(store, &(OpenOptions){0}, &command, &result, err) < 0)
        return -1;
    if (result.ended.outdated)
        return fail(err, ESTALE, "%s", result.ended.error);
    describe_end(call, &result);
    return 0;
}

static Stockade__FileRequest request_for(const Call *call, Stockade__Tool tool) {
    Stockade__FileRequest request = STOCKADE__FILE_REQUEST__INIT;
    PROTO_SET(&request, tool, tool);
    request.path = text_of(call, "path");
    request.pattern = text_of(call, "pattern");
    return request;
}

// NULL if it failed, in the tool or before.
static Stockade__FileReply *ask(const Call *call, const Stockade__FileRequest *request,
                                Buffer *data, Error *err) {
    Stockade__FileReply *reply = NULL;
    if (named_files(&call->jail->store, request, &(FileData){.buffer = data}, &reply, err) < 0)
        return NULL;
    if (reply->error)
        error_set(err, EINVAL, "%s: %s", reply->error, reply->message);
    return reply->error ? NULL : reply;
}

// Returns the number of the next line.
static uint64_t add_numbered(Buffer *out, const Buffer *content, uint64_t number) {
    for (size_t at = 0; at < content->length; number++) {
        const char *line = content->data + at, *end = memchr(line, '\n', content->length - at);
        size_t length = end ? (size_t)(end - line) : content->length - at;
        buffer_printf(out, "%6" PRIu64 "\t", number);
        buffer_add(out, line, length - (end && length && end[-1] == '\r'));
        buffer_add_byte(out, '\n');
        at += length + 1;
    }
    return number;
}

static void describe_read(Buffer *out, const Stockade__FileReply *reply, Buffer *content,
                          uint64_t first) {
    const char *last_end = memrchr(buffer_text(content), '\n', content->length);
    if (reply->truncated && last_end)
        buffer_set_length(content, (size_t)(last_end - content->data) + 1);
    uint64_t next = add_numbered(out, content, first);
    if (reply->truncated && !last_end)
        buffer_printf(out, "[line %" PRIu64 " was cut at %d KiB; use exec for the rest of it]\n",
                      first, READ_KIB);
    if (next == first)
        buffer_printf(out, "[nothing to show: the file has %" PRIu64 " lines]", reply->total_lines);
    else if (next <= reply->total_lines)
        buffer_printf(out,
                      "[lines %" PRIu64 " to %" PRIu64 " of %" PRIu64
                      "; continue with offset %" PRIu64 "]",
                      first, next - 1, reply->total_lines, next);
}

static int call_read(Call *call, Error *err) {
    Stockade__FileRequest request = request_for(call, STOCKADE__TOOL__TOOL_READ);
    uint64_t first = number_of(call, "offset", 1), count = number_of(call, "limit", READ_LINES);
    PROTO_SET(&request, start_line, first);
    PROTO_SET(&request, end_line, first + (count < READ_LINES ? count : READ_LINES) - 1);
    PROTO_SET(&request, max_bytes, READ_KIB << 10);
    PROTO_SET(&request, count_lines, true);
    AUTO_BUFFER Buffer content = {0};
    const Stockade__FileReply *reply = ask(call, &request, &content, err);
    if (!reply)
        return -1;
    if (reply->binary)
        return fail(err, EINVAL, "%s is a binary file of %" PRIu64 " bytes; use exec to inspect it",
                    reply->path, reply->size);
    describe_read(&call->text, reply, &content, first);
    return 0;
}

static int call_write(Call *call, Error *err) {
    Stockade__FileRequest request = request_for(call, STOCKADE__TOOL__TOOL_WRITE);
    PROTO_SET(&request, append, flag_of(call, "append"));
    Buffer content = {.data = text_of(call, "content"), .length = bytes_of(call, "content").len};
    const Stockade__FileReply *reply = ask(call, &request, &content, err);
    if (!reply)
        return -1;
    buffer_printf(&call->text, "%s %" PRIu64 " bytes to %s", request.append ? "Appended" : "Wrote",
                  reply->bytes, reply->path);
    return 0;
}

static int call_edit(Call *call, Error *err) {
    Stockade__FileRequest request = request_for(call, STOCKADE__TOOL__TOOL_EDIT);
    PROTO_SET(&request, old_text, bytes_of(call, "old_string"));
    PROTO_SET(&request, new_text, bytes_of(call, "new_string"));
    PROTO_SET(&request, all, flag_of(call, "replace_all"));
    const Stockade__FileReply *reply = ask(call, &request, NULL, err);
    if (!reply)
        return -1;
    buffer_printf(&call->text, "Made %" PRIu64 " replacement%s in %s", reply->replacements,
                  reply->replacements == 1 ? "" : "s", reply->path);
    return 0;
}

static int search(Call *call, const Stockade__FileRequest *request, Error *err) {
    const Stockade__FileReply *reply = ask(call, request, NULL, err);
    if (!reply)
        return -1;
    file_reply_lines(&call->text, request->tool, reply);
    if (!call->text.length)
        buffer_add_text(&call->text, "No matches\n");
    if (reply->truncated)
        buffer_printf(&call->text, "[only the first %" PRIu64 " are shown; narrow the search]\n",
                      request->limit);
    file_reply_skips(&call->text, reply);
    return 0;
}

static int call_glob(Call *call, Error *err) {
    Stockade__FileRequest request = request_for(call, STOCKADE__TOOL__TOOL_GLOB);
    PROTO_SET(&request, limit, GLOB_MATCHES);
    return search(call, &request, err);
}

static int call_grep(Call *call, Error *err) {
    Stockade__FileRequest request = request_for(call, STOCKADE__TOOL__TOOL_GREP);
    char *glob = text_of(call, "glob");
    request.globs = &glob;
    request.n_globs = glob && glob[0];
    PROTO_SET(&request, literal, flag_of(call, "literal"));
    PROTO_SET(&request, ignore_case, flag_of(call, "ignore_case"));
    PROTO_SET(&request, limit, GREP_MATCHES);
    PROTO_SET(&request, max_line_bytes, GREP_LINE_BYTES);
    return search(call, &request, err);
}

static int dispatch(Call *call, const char *name, Error *err) {
    const struct {
        const char *name;
        int (*run)(Call *call, Error *err);
    } tools[] = {{"exec", call_exec}, {"read", call_read}, {"write", call_write},
                 {"edit", call_edit}, {"glob", call_glob}, {"grep", call_grep}};
    const McpJail *jail = call->jail;
    int exit_code = 0;
    // Should the jail have ended, its successor has to end with the server too.
    if (jail->owner &&
        named_start(&jail->store, &jail->open_options, jail->owner, &exit_code, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(tools); i++)
        if (strcmp(tools[i].name, name) == 0)
            return tools[i].run(call, err);
    return fail(err, EINVAL, "there is no tool %s", name);
}

// Nobody else can restart a jail that is the server's own. Its files stay.
static int renew(const McpJail *jail, Error *err) {
    static const char note[] = "[a protected file was replaced from outside, so the sandbox "
                               "restarted; its background processes and /tmp are gone]\n";
    AUTO_CLOSE int lock = named_stop_and_lock(&jail->store, GRACE_MS, err);
    (void)!fd_write_all(STDOUT_FILENO, note, strlen(note));
    return lock < 0 ? -1 : 0;
}

bool tools_call(const McpJail *jail, const char *name, const json_t *arguments) {
    Call call = {.jail = jail, .arguments = arguments};
    Error err;
    int status = dispatch(&call, name, &err);
    if (status < 0 && err.code == ESTALE && jail->owner && renew(jail, &err) == 0)
        status = dispatch(&call, name, &err);
    if (status < 0)
        buffer_add_text(&call.text, err.text);
    status |= fd_write_all(STDOUT_FILENO, call.text.data, call.text.length);
    buffer_free(&call.text);
    return status == 0 && !call.failed;
}
