#include "cli/mcp/excerpt.h"

#include <inttypes.h>

void excerpt_add(Excerpt *excerpt, const char *data, size_t length) {
    size_t room = excerpt->part - excerpt->head.length, first = length < room ? length : room;
    buffer_add(&excerpt->head, data, first);
    buffer_add(&excerpt->tail, data + first, length - first);
    if (excerpt->tail.length > excerpt->part)
        buffer_consume(&excerpt->tail, excerpt->tail.length - excerpt->part);
    excerpt->length += length;
}

void excerpt_print(Buffer *out, const Excerpt *excerpt) {
    uint64_t missing = excerpt->length - excerpt->head.length - excerpt->tail.length;
    buffer_add(out, excerpt->head.data, excerpt->head.length);
    if (missing)
        buffer_printf(out, "\n[... %" PRIu64 " bytes left out ...]\n", missing);
    buffer_add(out, excerpt->tail.data, excerpt->tail.length);
}

void excerpt_free(Excerpt *excerpt) {
    buffer_free(&excerpt->head);
    buffer_free(&excerpt->tail);
}
