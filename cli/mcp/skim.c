#include "cli/mcp/skim.h"

#include <string.h>

static void start_member(Skim *skim) {
    skim->member[0] = '{';
    skim->length = 1;
}

static void end_member(Skim *skim) {
    static const char start[] = "{\"id\"";
    if (skim->length >= strlen(start) && skim->length + 2 <= sizeof skim->id &&
        memcmp(skim->member, start, strlen(start)) == 0)
        memcpy(mempcpy(skim->id, skim->member, skim->length), "}", 2);
    start_member(skim);
}

static void keep(Skim *skim, char byte) {
    if (skim->length < sizeof skim->member)
        skim->member[skim->length] = byte;
    skim->length++;
}

static void take_syntax(Skim *skim, char byte) {
    bool opens = byte == '{' || byte == '[', closes = byte == '}' || byte == ']';
    skim->values += opens || byte == ',';
    skim->in_string = byte == '"';
    if (!skim->depth)
        start_member(skim);
    else if (skim->depth == 1 && (closes || byte == ','))
        end_member(skim);
    else if (skim->length > 1 || skim->in_string)
        keep(skim, byte);
    skim->depth += opens;
    skim->depth -= closes && skim->depth;
}

void skim_add(Skim *skim, const char *data, size_t length) {
    for (size_t i = 0; i < length; i++) {
        if (!skim->in_string) {
            take_syntax(skim, data[i]);
            continue;
        }
        keep(skim, data[i]);
        skim->in_string = skim->escaped || data[i] != '"';
        skim->escaped = !skim->escaped && data[i] == '\\';
    }
}

json_t *skim_id(const Skim *skim) {
    json_t *member = json_loads(skim->id, 0, NULL), *id = json_object_get(member, "id");
    id = json_is_string(id) || json_is_integer(id) ? json_incref(id) : NULL;
    json_decref(member);
    return id;
}
