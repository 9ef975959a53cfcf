// The work on mount sources that has to happen outside of the jail's namespaces.
#pragma once

#include "jail/kernel/mount.h"
#include "jail/run/layer_folders.h"

// Makes the folders and layers that the plan needs. For root, also opens the user's sources and
// id-maps them. Fills `sources`, one for each of the plan's mounts, on failure too.
int sources_prepare(const Plan *plan, MountSource *sources, TemporaryLayers *layers, Arena *arena,
                    Error *err) MUST_CHECK;
void sources_close(const Plan *plan, MountSource *sources);
