// A few flags for each of many paths. It keeps a 61-bit hash in place of the path, so that a layer
// with a million entries needs megabytes.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MARK_FLAGS = 7 };

// `Marks marks = {0}` is empty and ready.
typedef struct {
    uint64_t *slots; // a key with the flags in its low bits, or 0
    size_t count, capacity;
} Marks;

// The key of `name` in the folder whose key is `parent`. Give the top folder a random key, so that
// an image cannot choose names that collide.
uint64_t marks_key(uint64_t parent, const char *name);
// Sets `flags`, of which there must be at least one, and keeps those set earlier.
void marks_add(Marks *marks, uint64_t key, unsigned flags);
unsigned marks_get(const Marks *marks, uint64_t key);
void marks_free(Marks *marks);
