// The folders on the host that take a staged mount's changes.
#pragma once

#include "jail/plan/plan.h"

// Makes `folder` a layer for the mount, or checks that it still can be one.
int layer_folders_make(const PlanIds *ids, const PlanMount *mount, const char *folder, Error *err)
    MUST_CHECK;

// Where a listing has no types, overlayfs only logs that, and takes whiteouts for files.
bool layer_folders_show_types(const char *folder);

// A one-shot jail's layers, where a tmpfs cannot hold them. Zeroed, it is not made yet.
typedef struct {
    char path[64];
    pid_t janitor;
} TemporaryLayers;

int temporary_layers_make(TemporaryLayers *layers, Error *err) MUST_CHECK;
void temporary_layers_remove(TemporaryLayers *layers);
