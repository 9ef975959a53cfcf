// Planning for a root file system that the user supplies. Its symlinks are resolved now, within the
// image, so that the launch can refuse all symlinks, including any that a jail has made in a staged
// image.
#pragma once

#include "jail/plan/host.h"

// Notes in host->system each symlink of the image on the way to a place that will be mounted on.
void rootfs_survey_links(Arena *arena, const Config *config, const char *image, Host *host);

// Returns `dst` with the symlinks in host->system resolved. A symlink in the last component is
// resolved only with `to_the_end`. After too many symlinks, returns `dst` unchanged.
const char *through_system_links(Arena *arena, const Host *host, const char *dst, bool to_the_end);
