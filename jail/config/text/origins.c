// Parsing only appends to a log. A hash table from address to log entry is filled when somebody
// asks. An entry names its value by message, field and index, which stay true when an array moves,
// be it in a later merge or in the caller's own ARENA_PUSH.
#include "jail/config/text/origins.h"

#include "jail/config/text/show.h"

#include <string.h>

// An element of a repeated field, and its address when it was indexed. If the address has changed,
// the array has moved and the index must be rebuilt.
typedef struct {
    size_t entry;
    const void *address;
} Witness;

struct TextOrigins {
    Origin *log;
    size_t count, indexed;
    uint32_t *table; // an index in `log` plus one, or 0
    size_t capacity; // a power of two
    Witness *witnesses;
    size_t witness_count;
};

void origins_add(TextDocument *document, Origin origin) {
    if (!document->origins)
        document->origins = arena_alloc(document->arena, sizeof *document->origins);
    ARENA_PUSH(document->arena, document->origins->log, document->origins->count, origin);
}

// A message starts with its descriptor, so none of its fields shares its address.
static const void *address_of(const Origin *origin) {
    if (!origin->field)
        return origin->message;
    return field_value(origin->message, origin->field, origin->index);
}

static uint32_t *bucket_of(const struct TextOrigins *origins, const void *address) {
    for (size_t at = (uint64_t)(uintptr_t)address * 0x9e3779b97f4a7c15U >> 32;; at++) {
        uint32_t *bucket = &origins->table[at & (origins->capacity - 1)];
        if (!*bucket || address_of(&origins->log[*bucket - 1]) == address)
            return bucket;
    }
}

// Consecutive elements of one array share a witness, since they move together.
static void add_witness(Arena *arena, struct TextOrigins *origins, size_t entry) {
    const Origin *origin = &origins->log[entry];
    if (origins->witness_count) {
        const Origin *last = &origins->log[origins->witnesses[origins->witness_count - 1].entry];
        if (last->message == origin->message && last->field == origin->field)
            return;
    }
    ARENA_PUSH(arena, origins->witnesses, origins->witness_count,
               (Witness){entry, address_of(origin)});
}

static void forget_index(struct TextOrigins *origins) {
    memset(origins->table, 0, origins->capacity * sizeof *origins->table);
    origins->indexed = origins->witness_count = 0;
    origins->witnesses = NULL;
}

// Brings the index up to date, and returns the address's index in `log` plus one, or 0.
static uint32_t look_up(Arena *arena, struct TextOrigins *origins, const void *address) {
    if (origins->capacity < origins->count * 2) {
        for (origins->capacity = 16; origins->capacity < origins->count * 2;)
            origins->capacity *= 2;
        origins->table = arena_alloc(arena, origins->capacity * sizeof *origins->table);
        forget_index(origins);
    }
    for (; origins->indexed < origins->count; origins->indexed++) {
        const Origin *origin = &origins->log[origins->indexed];
        *bucket_of(origins, address_of(origin)) = (uint32_t)origins->indexed + 1;
        if (origin->field && field_is_repeated(origin->field))
            add_witness(arena, origins, origins->indexed);
    }
    return *bucket_of(origins, address);
}

static bool any_array_moved(const struct TextOrigins *origins) {
    for (size_t i = 0; i < origins->witness_count; i++)
        if (address_of(&origins->log[origins->witnesses[i].entry]) != origins->witnesses[i].address)
            return true;
    return false;
}

const Origin *origins_find(const TextDocument *document, const void *value) {
    struct TextOrigins *origins = document->origins;
    if (!origins || !value)
        return NULL;
    uint32_t found = look_up(document->arena, origins, value);
    if (!found && any_array_moved(origins)) {
        forget_index(origins);
        found = look_up(document->arena, origins, value);
    }
    return found ? &origins->log[found - 1] : NULL;
}

const TextSource *text_source_of(const TextDocument *document, const void *value) {
    const Origin *origin = origins_find(document, value);
    return origin ? origin->source : NULL;
}

int text_blame(const TextDocument *document, const void *value, Error *err) {
    const Origin *origin = origins_find(document, value);
    if (origin)
        show_place(origin->source, origin->source->text + origin->offset, err);
    return -1;
}
