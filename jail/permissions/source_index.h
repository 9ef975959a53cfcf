// An index of the plan's mounts by their source on the host, to avoid scanning them all.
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
// Appends to `found` the mounts whose source is `path`, a resolved host path, or a folder above it.
void source_index_holding(Arena *arena, const SourceIndex *index, const char *path,
                          MountList *found);
// Appends the mounts whose source lies inside `path`.
void source_index_inside(Arena *arena, const SourceIndex *index, const char *path,
                         MountList *found);
