// A hash table with linear probing, at most half full.
#include "jail/image/helper/unpack_marks.h"

#include "jail/base/memory.h"

uint64_t marks_key(uint64_t parent, const char *name) {
    uint64_t key = parent;
    do { // the NUL counts too, and so separates the names of a path
        key = (key ^ (unsigned char)*name) * 0x9e3779b97f4a7c15;
        key ^= key >> 29;
    } while (*name++);
    return key;
}

static uint64_t *find(const Marks *marks, uint64_t key) {
    for (size_t at = key >> 32;; at++) {
        uint64_t *slot = &marks->slots[at & (marks->capacity - 1)];
        if (!*slot || (*slot ^ key) <= MARK_FLAGS)
            return slot;
    }
}

static void grow(Marks *marks) {
    Marks old = *marks;
    marks->capacity = old.capacity ? 2 * old.capacity : 1024;
    marks->slots = xcalloc(marks->capacity, sizeof *marks->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i])
            *find(marks, old.slots[i]) = old.slots[i];
    free(old.slots);
}

void marks_add(Marks *marks, uint64_t key, unsigned flags) {
    if (2 * marks->count >= marks->capacity)
        grow(marks);
    uint64_t *slot = find(marks, key);
    marks->count += !*slot;
    *slot |= (key & ~(uint64_t)MARK_FLAGS) | flags;
}

unsigned marks_get(const Marks *marks, uint64_t key) {
    return marks->count ? (unsigned)(*find(marks, key) & MARK_FLAGS) : 0;
}

void marks_free(Marks *marks) {
    free(marks->slots);
    *marks = (Marks){0};
}
