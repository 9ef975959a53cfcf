// A hash table from files to their sizes, so that a file with several names is counted once.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t device, inode, bytes;
    bool is_used;
} InodeEntry;

// `InodeMap map = {0}` is empty and ready.
typedef struct {
    InodeEntry *slots;
    size_t count, capacity;
} InodeMap;

// Returns false, and changes nothing, if the file is there already.
bool inode_map_add(InodeMap *map, uint64_t device, uint64_t inode, uint64_t bytes);
// NULL if the file is not there.
const InodeEntry *inode_map_find(const InodeMap *map, uint64_t device, uint64_t inode);
void inode_map_free(InodeMap *map);
