#include "cli/env_file.h"

#include "jail/base/buffer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FILE_SIZE = 4 << 20 };

int env_add(EnvList *env, const char *entry, Error *err) {
    if (!entry[0] || entry[0] == '=')
        return fail(err, EINVAL, "a variable needs a name, as in KEY=VALUE");
    if (!strchr(entry, '=')) {
        if (!env->caller.count)
            env->caller = string_map_of_pairs(env->arena, environ);
        entry = string_map_get(&env->caller, entry, strlen(entry));
    }
    if (entry)
        ARENA_PUSH(env->arena, env->pairs.items, env->pairs.count,
                   arena_copy_secret(env->arena, entry, strlen(entry)));
    return 0;
}

// Whether only blanks and a comment are left of a line.
static bool is_line_end(const char *rest) {
    size_t blanks = strspn(rest, " \t");
    return !rest[blanks] || (blanks && rest[blanks] == '#');
}

// Strips a value's quotes or, if it has none, its trailing blanks and comment.
static int trim_value(char *value, Error *err) {
    bool quoted = value[0] == '"' || value[0] == '\'';
    char *end = value + quoted;
    while (*end && !(quoted ? *end == value[0] && is_line_end(end + 1) : is_line_end(end)))
        end += 1 + (strchr(" \t", *end) ? strspn(end + 1, " \t") : 0);
    if (quoted && !*end)
        return fail(err, EINVAL,
                    "a quoted value must end in its quote, on the same line; for line breaks in "
                    "values, end each entry with a NUL instead");
    *end = '\0';
    memmove(value, value + quoted, strlen(value + quoted) + 1);
    return 0;
}

// Errors do not quote the line, which may hold a secret.
static int add_line(EnvList *env, char *line, Error *err) {
    line += strspn(line, " \t");
    if (!line[0] || line[0] == '#')
        return 0;
    if (strncmp(line, "export ", 7) == 0)
        line += 7 + strspn(line + 7, " ");
    char *key_end = line + strcspn(line, "= \t");
    if (is_line_end(key_end))
        *key_end = '\0';
    else if (*key_end != '=')
        return fail(err, EINVAL, "expected KEY=VALUE, with no space in or after the key");
    else if (trim_value(key_end + 1, err) < 0)
        return -1;
    return env_add(env, line, err);
}

int env_add_file(EnvList *env, const char *path, Error *err) {
    AUTO_BUFFER Buffer text = {.secret = true};
    if (buffer_read_input(&text, path, MAX_FILE_SIZE) < 0)
        return errno == EFBIG ? fail(err, EFBIG,
                                     "cannot read the variables in %s: the file is too large; the "
                                     "limit is %d MiB",
                                     path, MAX_FILE_SIZE >> 20)
                              : fail_errno(err, "cannot read the variables in %s", path);
    if (!text.length)
        return 0;
    if (strncmp(text.data, "\xff\xfe", 2) == 0 || strncmp(text.data, "\xfe\xff", 2) == 0)
        return fail(err, EINVAL, "%s is UTF-16; save it as UTF-8", path);
    bool exact = strlen(text.data) < text.length;
    char *end = text.data + text.length;
    char *entry = text.data + (strncmp(text.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    for (size_t number = 1; entry < end; number++) {
        size_t length = exact ? strlen(entry) : strcspn(entry, "\r\n");
        size_t ending = entry[length] == '\r' && entry[length + 1] == '\n' ? 2 : 1;
        entry[length] = '\0';
        if ((exact ? env_add(env, entry, err) : add_line(env, entry, err)) < 0)
            return fail_context(err, "%s:%zu", path, number);
        entry += length + ending;
    }
    return 0;
}
