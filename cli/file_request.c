#include "cli/file_request.h"

#include "cli/file_report.h"

#include "jail/base/fd.h"
#include "jail/config/units.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define OPTIONS(...)                                                                               \
    {                                                                                              \
        NULL, (const Option[]) {                                                                   \
            __VA_ARGS__, {                                                                         \
                .name = ""                                                                         \
            }                                                                                      \
        }                                                                                          \
    }

const OptionGroup read_options =
    OPTIONS({"start-line", 0, "N", "the first line, counted from 1", ""},
            {"end-line", 0, "N", "the last line", ""},
            {"max-bytes", 0, "SIZE", "the most to return; default: all, but 4M with --json", ""});
const OptionGroup write_options =
    OPTIONS({"append", 0, "", "add to the end of the file", ""},
            {"create", 0, "", "fail if the file exists", ""},
            {"size", 0, "N", "change nothing unless stdin holds exactly N bytes", ""});
const OptionGroup edit_options = OPTIONS(
    {"old", 0, "TEXT", "the text to replace", ""}, {"new", 0, "TEXT", "what to put there", ""},
    {"old-file", 0, "FILE", "the old text from a host file; - is stdin", ""},
    {"new-file", 0, "FILE", "the new text from a host file; - is stdin", ""},
    {"old-bytes", 0, "N", "both from stdin: N bytes of old text, then the new", ""},
    {"all", 0, "", "replace every occurrence", ""});
const OptionGroup stat_options = OPTIONS({"no-follow", 0, "", "describe a symlink itself", ""});
const OptionGroup rm_options =
    OPTIONS({"recursive", 'r', "", "remove what is in a folder too", ""});
const OptionGroup ls_options =
    OPTIONS({"depth", 0, "N", "how many levels to list; default: 1", ""});
const OptionGroup type_options =
    OPTIONS({"type", 0, "TYPE", "only file, directory, symlink or other; repeatable", ""});
const OptionGroup grep_options = OPTIONS(
    {"literal", 'F', "", "PATTERN is plain text", ""}, {"ignore-case", 'i', "", "ignore case", ""},
    {"glob", 0, "GLOB", "search only these files, such as '*.py'; repeatable", ""},
    {"max-line-bytes", 0, "N", "cut each line to this; default: 2000; 0: no cut", ""});
const OptionGroup search_options =
    OPTIONS({"limit", 0, "N", "the most results; default: 1000; 0: all that fit in 32 MiB", ""},
            {"exclude", 0, "GLOB", "leave these out, with all in them; repeatable", ""},
            {"no-hidden", 0, "", "leave out dot-files, unless the glob spells out the dot", ""},
            {"timeout", 0, "DURATION", "give up after this; default: 30s; 0: never", ""});
const OptionGroup file_result_options =
    OPTIONS({"result-fd", 0, "N", "also write the JSON result to descriptor N", ""});

#define FIELD(name)                                                                                \
    offsetof(Stockade__FileRequest, name), offsetof(Stockade__FileRequest, has_##name)
enum { FLAG = -1 };

// The options that map directly to a number or flag in the request.
static const struct {
    char option[16];
    int least; // the minimum of a number, or FLAG
    size_t value, is_set;
} fields[] = {
    {"start-line", 1, FIELD(start_line)},
    {"end-line", 0, FIELD(end_line)},
    {"depth", 1, FIELD(depth)},
    {"limit", 0, FIELD(limit)},
    {"max-line-bytes", 0, FIELD(max_line_bytes)},
    {"append", FLAG, FIELD(append)},
    {"create", FLAG, FIELD(create_only)},
    {"all", FLAG, FIELD(all)},
    {"no-follow", FLAG, FIELD(no_follow)},
    {"recursive", FLAG, FIELD(recursive)},
    {"no-hidden", FLAG, FIELD(no_hidden)},
    {"literal", FLAG, FIELD(literal)},
    {"ignore-case", FLAG, FIELD(ignore_case)},
};

static int load_fields(const Arguments *arguments, Stockade__FileRequest *request, Error *err) {
    for (size_t i = 0; i < COUNT(fields); i++) {
        void *value = (char *)request + fields[i].value;
        long long number = 0;
        if (!option_value(arguments, fields[i].option))
            continue;
        *(protobuf_c_boolean *)((char *)request + fields[i].is_set) = true;
        if (fields[i].least == FLAG)
            *(protobuf_c_boolean *)value = true;
        else if (option_number(arguments, fields[i].option, fields[i].least, LLONG_MAX, &number,
                               err) < 0)
            return -1;
        else
            *(uint64_t *)value = (uint64_t)number;
    }
    return 0;
}

static int load_given(Arena *arena, const Given *given, Stockade__FileRequest *request,
                      Error *err) {
    const char *name = given->option->name;
    if (strcmp(name, "exclude") == 0)
        ARENA_PUSH(arena, request->exclude, request->n_exclude, (char *)given->value);
    if (strcmp(name, "glob") == 0)
        ARENA_PUSH(arena, request->globs, request->n_globs, (char *)given->value);
    if (strcmp(name, "type") == 0) {
        if (!file_type_named(given->value))
            return fail(err, EINVAL, "it takes file, directory, symlink or other, not \"%s\"",
                        given->value);
        ARENA_PUSH(arena, request->types, request->n_types, file_type_named(given->value));
    }
    if (strcmp(name, "timeout") == 0) {
        request->has_timeout_ms = true;
        return units_parse_timeout(given->value, &request->timeout_ms, err);
    }
    if (strcmp(name, "max-bytes") == 0) {
        request->has_max_bytes = true;
        return units_parse_size(given->value, &request->max_bytes, err);
    }
    return 0;
}

static bool is_stdin(const char *file) {
    return file && strcmp(file, "-") == 0;
}

static int read_text(const char *file, Buffer *texts, Error *err) {
    if ((is_stdin(file) ? buffer_read_fd(texts, STDIN_FILENO, CHANNEL_MAX_TEXT)
                        : buffer_read_file(texts, AT_FDCWD, file, CHANNEL_MAX_TEXT)) < 0)
        return fail_errno(err, "cannot read %s", is_stdin(file) ? "stdin" : file);
    return 0;
}

static int load_text(const Arguments *arguments, const char *name, Buffer *texts, Error *err) {
    const char *text = option_value(arguments, name);
    const char *file = option_value(arguments, arena_printf(arguments->arena, "%s-file", name));
    if (!text == !file)
        return fail(err, EINVAL, "give the %s text with either --%s or --%s-file", name, name,
                    name);
    if (file)
        return read_text(file, texts, err);
    buffer_add_text(texts, text);
    return 0;
}

// Puts the old text and then the new one into `texts`.
static int load_texts(const Arguments *arguments, Buffer *texts, long long *split, Error *err) {
    const char *old_file = option_value(arguments, "old-file");
    const char *new_file = option_value(arguments, "new-file");
    if (option_value(arguments, "old-bytes")) {
        if (old_file || new_file || option_value(arguments, "old") ||
            option_value(arguments, "new"))
            return fail(err, EINVAL, "--old-bytes takes both texts from stdin, so give no other");
        if (option_number(arguments, "old-bytes", 0, CHANNEL_MAX_TEXT, split, err) < 0 ||
            read_text("-", texts, err) < 0)
            return -1;
        return (size_t)*split <= texts->length
                   ? 0
                   : fail(err, EINVAL, "stdin holds fewer bytes than --old-bytes");
    }
    if (is_stdin(old_file) && is_stdin(new_file))
        return fail(err, EINVAL, "to take both texts from stdin, use --old-bytes");
    if (load_text(arguments, "old", texts, err) < 0)
        return -1;
    *split = (long long)texts->length;
    return load_text(arguments, "new", texts, err);
}

static int load_edit(const Arguments *arguments, Stockade__FileRequest *request, Buffer *texts,
                     Error *err) {
    long long split = 0;
    if (load_texts(arguments, texts, &split, err) < 0)
        return -1;
    uint8_t *bytes = (uint8_t *)buffer_text(texts);
    PROTO_SET(request, old_text, ((ProtobufCBinaryData){(size_t)split, bytes}));
    PROTO_SET(request, new_text,
              ((ProtobufCBinaryData){texts->length - (size_t)split, bytes + split}));
    return 0;
}

int file_request_load(const Arguments *arguments, Stockade__FileRequest *request, Buffer *texts,
                      Error *err) {
    char *const *operand = arguments->operands.items + 1;
    if (request->tool == STOCKADE__TOOL__TOOL_GLOB || request->tool == STOCKADE__TOOL__TOOL_GREP)
        request->pattern = *operand++;
    request->path = *operand;
    if (load_fields(arguments, request, err) < 0)
        return -1;
    for (size_t i = 0; i < arguments->given_count; i++)
        if (load_given(arguments->arena, &arguments->given[i], request, err) < 0)
            return fail_context(err, "--%s", arguments->given[i].option->name);
    return request->tool == STOCKADE__TOOL__TOOL_EDIT ? load_edit(arguments, request, texts, err)
                                                      : 0;
}
