#include "jail/permissions/source_index.h"

#include <string.h>

typedef struct {
    MountList here, inside;
} Entry;

// The length of the parent folder of the first `length` bytes of `path`; 0 for "/".
static size_t parent_length(const char *path, size_t length) {
    const char *slash = length > 1 ? memrchr(path, '/', length) : NULL;
    return slash ? (size_t)(slash - path) + (slash == path) : 0;
}

static void add_mount(Arena *arena, SourceIndex *index, const PlanMount *mount) {
    for (size_t length = strlen(mount->src); length; length = parent_length(mount->src, length)) {
        Entry *entry = string_map_get(&index->paths, mount->src, length);
        if (!entry) {
            entry = arena_alloc(arena, sizeof *entry);
            string_map_put(arena, &index->paths, mount->src, length, entry);
        }
        MountList *list = mount->src[length] ? &entry->inside : &entry->here;
        ARENA_PUSH(arena, list->items, list->count, mount);
    }
}

SourceIndex source_index(Arena *arena, const Plan *plan) {
    SourceIndex index = {0};
    for (size_t i = 0; i < plan->mount_count; i++)
        if (plan->mounts[i].kind == MOUNT_HOST)
            add_mount(arena, &index, &plan->mounts[i]);
    return index;
}

static void append(Arena *arena, MountList *to, const MountList *from) {
    for (size_t i = 0; i < from->count; i++)
        ARENA_PUSH(arena, to->items, to->count, from->items[i]);
}

void source_index_holding(Arena *arena, const SourceIndex *index, const char *path,
                          MountList *found) {
    for (size_t length = strlen(path); length; length = parent_length(path, length)) {
        const Entry *entry = string_map_get(&index->paths, path, length);
        if (entry)
            append(arena, found, &entry->here);
    }
}

void source_index_inside(Arena *arena, const SourceIndex *index, const char *path,
                         MountList *found) {
    const Entry *entry = string_map_get(&index->paths, path, strlen(path));
    if (entry)
        append(arena, found, &entry->inside);
}
