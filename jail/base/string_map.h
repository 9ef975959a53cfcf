// A hash table from strings to pointers, in an arena. libc's hsearch() cannot grow, and takes no
// key that is part of a longer string, such as the KEY of KEY=VALUE or a path's folder.
#pragma once

#include "jail/base/memory.h"

// `StringMap map = {0}` is empty and ready.
typedef struct {
    struct StringMapSlot *slots;
    size_t count, capacity;
} StringMap;

// Adds or replaces the value for the first `length` bytes of `key`, which are not copied.
void string_map_put(Arena *arena, StringMap *map, const char *key, size_t length, void *value);
// NULL if there is none.
void *string_map_get(const StringMap *map, const char *key, size_t length);
// For keys that are normalized absolute paths: the value for `path`, or else for the nearest folder
// above it.
void *string_map_get_nearest(const StringMap *map, const char *path);

// Maps each KEY to its last KEY=VALUE in a NULL-terminated list, which may itself be NULL.
StringMap string_map_of_pairs(Arena *arena, char *const *pairs);
