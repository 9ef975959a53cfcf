// Finds the plan's mounts by the host path that they show, without a look at all of them.
#pragma once

#include "jail/base/string_map.h"
#include "jail/plan/plan.h"

typedef struct {
    StringMap paths; // each mount's source, and each folder above one
} SourceIndex;

typedef struct {
    const PlanMount **items;
    size_t count;
} MountList;

SourceIndex source_index(Arena *arena, const Plan *plan);
// Each appends to `found`, for a real path on the host.
// The mounts of `path` itself and of the folders above it.
void source_index_holding(Arena *arena, const SourceIndex *index, const char *path,
                          MountList *found);
// The mounts of something inside `path`.
void source_index_inside(Arena *arena, const SourceIndex *index, const char *path,
                         MountList *found);
