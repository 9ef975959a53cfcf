// What stockade needs of an image's manifest and config, in one small file that a launch can read
// quickly.
#pragma once

#include "jail/image/store.h"

typedef struct {
    Strings env, command;
    const char *user, *workdir; // NULL if the image sets none
    Strings blobs;              // the digests of its manifest, config and layers
} ImageDescription;

// Makes the file from the fetched blobs. The caller holds the image, and has LOCK_WORKING.
int image_description_write(const ImageStore *store, const char *digest, Error *err) MUST_CHECK;
// Fails with the code ENOENT if it has not been written.
int image_description_read(const ImageStore *store, const char *digest,
                           ImageDescription *description, Error *err) MUST_CHECK;

const char *image_blob_path(const ImageStore *store, const char *digest);
