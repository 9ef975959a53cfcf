// Getting a config's image ready, in the user's own process: before any jail's lock is taken and
// any deadline runs, and where a progress bar and Ctrl-C work.
#pragma once

#include "jail/client/claim.h"

// Keeps images from being removed. With 0 for `count` it is empty and ready.
typedef struct {
    int fds[2];
    size_t count;
} ImageHolds;

void image_holds_release(ImageHolds *holds);
#define AUTO_HOLDS CLEANUP(image_holds_release)

// Pulls the config's image, if it has one that is not stored, and completes the config.
int image_prepare(Config *config, ImageHolds *holds, Error *err) MUST_CHECK;

// The same without a pull: an image that is not stored leaves the config as it is.
int image_prepare_if_stored(Config *config, ImageHolds *holds, Error *err) MUST_CHECK;

// As image_prepare(), for a named jail that is about to be opened with `options`. One that exists
// keeps the digest that it was made with, unless it is given another reference.
int image_prepare_named(const Store *store, const OpenOptions *options, ImageHolds *holds,
                        Error *err) MUST_CHECK;

// Says on stderr if the config's jail gets a single id where it should get a range.
void image_warn_if_faked(const Config *config);
