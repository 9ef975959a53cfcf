// Making a layer ready to be mounted.
#pragma once

#include "jail/stage/layer.h"

// Removes applied changes from the layer, so that the jail sees the host's files there again, and
// adds the whiteouts that overlayfs left out.
int layer_boot(Layer *layer, Error *err) MUST_CHECK;
