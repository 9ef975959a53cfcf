#include "jail/base/inode_map.h"

#include "jail/base/memory.h"

// The file's slot, or the free one where it belongs.
static InodeEntry *slot_of(const InodeMap *map, uint64_t device, uint64_t inode) {
    for (size_t at = ((inode ^ device << 32) * 0x9e3779b97f4a7c15) >> 32;; at++) {
        InodeEntry *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->is_used || (slot->device == device && slot->inode == inode))
            return slot;
    }
}

static void grow(InodeMap *map) {
    InodeMap larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 64};
    larger.slots = xcalloc(larger.capacity, sizeof *larger.slots);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].is_used)
            *slot_of(&larger, map->slots[i].device, map->slots[i].inode) = map->slots[i];
    free(map->slots);
    *map = larger;
}

bool inode_map_add(InodeMap *map, uint64_t device, uint64_t inode, uint64_t bytes) {
    if (map->count >= map->capacity / 5 * 4)
        grow(map);
    InodeEntry *slot = slot_of(map, device, inode);
    if (slot->is_used)
        return false;
    *slot = (InodeEntry){device, inode, bytes, true};
    map->count++;
    return true;
}

const InodeEntry *inode_map_find(const InodeMap *map, uint64_t device, uint64_t inode) {
    const InodeEntry *slot = map->capacity ? slot_of(map, device, inode) : NULL;
    return slot && slot->is_used ? slot : NULL;
}

void inode_map_free(InodeMap *map) {
    free(map->slots);
    *map = (InodeMap){0};
}
