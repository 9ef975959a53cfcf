// The folders on the host that take a staged mount's changes.
#pragma once

#include "jail/plan/plan.h"

// Creates the mount's overlay layer ("upper" and "work") in `folder` if it is missing, and checks
// that the file system there can hold one.
int layer_folders_make(const Identity *ids, const PlanMount *mount, const char *folder, Error *err)
    MUST_CHECK;

// Whether readdir() gives file types (d_type) in `folder`. Without them overlayfs still mounts,
// with only a line in the kernel log, but mistakes whiteouts for files.
bool layer_folders_show_types(const char *folder);

// The folder on disk for a one-shot jail's layers, on kernels whose tmpfs cannot hold them. All
// zeros means that it has not been made yet.
typedef struct {
    char path[64];
    pid_t janitor;
} TemporaryLayers;

int temporary_layers_make(TemporaryLayers *layers, Error *err) MUST_CHECK;
void temporary_layers_remove(TemporaryLayers *layers);
