#include "jail/base/string_map.h"

#include <stdint.h>
#include <string.h>

typedef struct StringMapSlot {
    const char *key; // NULL if the slot is free
    size_t length;
    void *value;
} Slot;

// The slot that has the key, or the free one that would take it.
static Slot *find(const StringMap *map, const char *key, size_t length) {
    uint64_t hash = 0xcbf29ce484222325; // FNV-1a
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)key[i]) * 0x100000001b3;
    for (size_t at = hash ^ hash >> 29;; at++) {
        Slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->key || (slot->length == length && memcmp(slot->key, key, length) == 0))
            return slot;
    }
}

static void grow(Arena *arena, StringMap *map) {
    enum { FIRST_CAPACITY = 16 };
    StringMap old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    map->slots = arena_alloc(arena, map->capacity * sizeof(Slot));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *find(map, old.slots[i].key, old.slots[i].length) = old.slots[i];
}

void string_map_put(Arena *arena, StringMap *map, const char *key, size_t length, void *value) {
    if (map->count >= map->capacity / 2)
        grow(arena, map);
    Slot *slot = find(map, key, length);
    map->count += !slot->key;
    *slot = (Slot){key, length, value};
}

void *string_map_get(const StringMap *map, const char *key, size_t length) {
    return map->count ? find(map, key, length)->value : NULL;
}

void *string_map_get_nearest(const StringMap *map, const char *path) {
    for (const char *end = path + strlen(path); end && end > path;
         end = memrchr(path, '/', (size_t)(end - path))) {
        void *value = string_map_get(map, path, (size_t)(end - path));
        if (value)
            return value;
    }
    return string_map_get(map, "/", 1);
}

StringMap string_map_of_pairs(Arena *arena, char *const *pairs) {
    StringMap map = {0};
    for (; pairs && *pairs; pairs++)
        if (strchr(*pairs, '='))
            string_map_put(arena, &map, *pairs, strcspn(*pairs, "="), *pairs);
    return map;
}
