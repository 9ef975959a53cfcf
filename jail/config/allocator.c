#include "jail/config/allocator.h"

static void *allocate(void *arena, size_t size) {
    return arena_alloc(arena, size);
}

static void keep(void *arena, void *memory) {
    (void)arena, (void)memory;
}

ProtobufCAllocator arena_allocator(Arena *arena) {
    return (ProtobufCAllocator){allocate, keep, arena};
}
