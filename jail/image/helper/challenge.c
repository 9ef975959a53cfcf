#include "jail/image/helper/challenge.h"

#include "jail/base/buffer.h"

#include <string.h>

// Reads a parameter's value, which may be quoted, and moves `*at` past it.
static const char *read_value(Arena *arena, const char **at) {
    const char *from = *at;
    if (*from != '"') {
        *at += strcspn(from, ", \t");
        return arena_strndup(arena, from, (size_t)(*at - from));
    }
    AUTO_BUFFER Buffer value = {0};
    for (from++; *from && *from != '"'; from++) {
        from += *from == '\\' && from[1];
        buffer_add_byte(&value, *from);
    }
    *at = from + (*from == '"');
    return arena_strdup(arena, buffer_text(&value));
}

// One header may hold several challenges: `Basic realm="x", Bearer realm="y",service="z"`.
void challenge_parse(Arena *arena, const char *at, Challenge *challenge) {
    bool in_bearer = false;
    while (*(at += strspn(at, ", \t"))) {
        size_t length = strcspn(at, "=, \t");
        const char *word = arena_strndup(arena, at, length);
        at += length + strspn(at + length, " \t");
        if (*at != '=') {
            in_bearer = !strcasecmp(word, "Bearer");
            challenge->bearer |= in_bearer;
            challenge->basic |= !strcasecmp(word, "Basic");
            continue;
        }
        at += 1 + strspn(at + 1, " \t");
        const char *value = read_value(arena, &at);
        if (in_bearer && !strcasecmp(word, "realm"))
            challenge->realm = value;
        else if (in_bearer && !strcasecmp(word, "service"))
            challenge->service = value;
        else if (in_bearer && !strcasecmp(word, "scope"))
            challenge->scope = value;
    }
}
