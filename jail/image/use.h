// Turning a config's `image` into files that a jail can start on.
//
// Each function completes the config, and returns the descriptor of image_hold(), which the caller
// keeps for as long as it has a use for the image. If config->image.digest is set, it decides, and
// the reference only says where that image may be fetched again. If config->image.ids is set and
// the caller's id map is now another, they fail with the code EXDEV.
#pragma once

#include "jail/image/store.h"

// Uses only the store, and never waits long. Fails with the code ENOENT if a pull is needed.
int image_open(Config *config, Error *err) MUST_CHECK;

typedef struct {
    bool again;    // ask the source even if the store has the name
    bool progress; // draw a bar on stderr
} ImagePull;

// Fetches and unpacks whatever is missing, which may take minutes.
int image_pull(Config *config, ImagePull options, Error *err) MUST_CHECK;

// Whether two texts are spellings of one reference.
bool image_is_same_reference(const char *left, const char *right);
