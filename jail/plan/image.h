// A root file system of the user's own. Its symlinks are followed while planning, and inside it,
// so that the launch needs to follow none: not even one that a jail has made in a staged image.
#pragma once

#include "jail/plan/host.h"

// Notes in host->system each symlink of the image on the way to a place that will be mounted on.
void image_survey(Arena *arena, const Config *config, const char *image, Host *host);

// `dst` with the symlinks in host->system replaced by their targets, but for one at its end unless
// `to_the_end`. After too many symlinks, it is `dst` itself.
const char *through_system_links(Arena *arena, const Host *host, const char *dst, bool to_the_end);
