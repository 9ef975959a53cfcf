#include "jail/config/template.h"

#include "jail/base/buffer.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>

static size_t identifier_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return isdigit((unsigned char)text[0]) ? 0 : length;
}

int variables_add(Arena *arena, Variables *variables, const char *pair, Error *err) {
    size_t length = identifier_length(pair);
    if (!length || pair[length] != '=')
        return fail(err, EINVAL,
                    "--var needs KEY=VALUE with a key of letters, digits and _, not \"%s\"", pair);
    char *kept = arena_strdup(arena, pair);
    string_map_put(arena, &variables->values, kept, length, kept + length + 1);
    return 0;
}

// The length of the "{key}" at `text`, or 0.
static size_t placeholder_length(const char *text) {
    size_t length = text[0] == '{' ? identifier_length(text + 1) : 0;
    return length && text[length + 1] == '}' ? length + 2 : 0;
}

static size_t count_placeholders(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += placeholder_length(text) > 0;
    return count;
}

// Appends a value with %XX escapes. With `strict`, only letters and digits stay as they are, so
// that no part of the value can be mistaken for the separator between two values.
static void add_value(Buffer *out, const char *value, bool strict) {
    bool only_dots = !value[strspn(value, ".")];
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        bool unsafe = *at == '/' || *at == '%' || iscntrl(*at) || only_dots;
        if (strict ? !isalnum(*at) : unsafe)
            buffer_printf(out, "%%%02X", *at);
        else
            buffer_add_byte(out, (char)*at);
    }
}

// Whether only characters that a value could contain lie between `text` and the next placeholder.
// The boundary between the two values is then ambiguous, and the caller adds a "+".
static bool runs_into_value(const char *text) {
    while (isalnum((unsigned char)*text) || *text == '%')
        text++;
    return placeholder_length(text) > 0;
}

static int fill(Buffer *out, const char *text, const Variables *variables, bool strict,
                Error *err) {
    while (*text) {
        size_t quoted = text[0] == '{' ? placeholder_length(text + 1) : 0;
        size_t length = placeholder_length(text);
        if (quoted && text[quoted + 1] == '}') {
            buffer_add(out, text + 1, quoted);
            text += quoted + 2;
        } else if (length) {
            const char *key = text + 1;
            int key_length = (int)length - 2;
            bool is_name = variables->name && strncmp(text, "{name}", length) == 0;
            const char *value =
                is_name ? variables->name : string_map_get(&variables->values, key, length - 2);
            if (!value)
                return fail(err, EINVAL,
                            "{%.*s} has no value; give --var %.*s=VALUE, or write {{%.*s}} to keep "
                            "the braces",
                            key_length, key, key_length, key, key_length, key);
            if (!value[0])
                return fail(err, EINVAL, "{%.*s} has an empty value", key_length, key);
            if (is_name)
                buffer_add_text(out, value);
            else
                add_value(out, value, strict);
            text += length;
            if (runs_into_value(text))
                buffer_add_byte(out, '+');
        } else {
            buffer_add_byte(out, *text++);
        }
    }
    return 0;
}

int template_fill_path(Arena *arena, const char *text, const Variables *variables, char **filled,
                       Error *err) {
    AUTO_BUFFER Buffer out = {0};
    for (char *rest = arena_strdup(arena, text); rest;) {
        const char *name = strsep(&rest, "/");
        if (fill(&out, name, variables, count_placeholders(name) > 1, err) < 0)
            return -1;
        if (rest)
            buffer_add_byte(&out, '/');
    }
    *filled = arena_strdup(arena, buffer_text(&out));
    return 0;
}

int template_fill_name(Arena *arena, const char *text, const Variables *variables, char **filled,
                       Error *err) {
    AUTO_BUFFER Buffer out = {0};
    if (fill(&out, text, variables, true, err) < 0)
        return -1;
    *filled = arena_strdup(arena, buffer_text(&out));
    return 0;
}

char *template_quote(Arena *arena, const char *text) {
    AUTO_BUFFER Buffer out = {0};
    while (*text) {
        size_t length = placeholder_length(text);
        if (length)
            buffer_printf(&out, "{%.*s}", (int)length, text);
        else
            buffer_add_byte(&out, *text);
        text += length ? length : 1;
    }
    return arena_strdup(arena, buffer_text(&out));
}
