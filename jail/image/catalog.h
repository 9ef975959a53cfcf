// What the image store holds, and taking images out of it.
#pragma once

#include "jail/image/store.h"

typedef struct {
    const char *digest;
    Strings names;        // the references that stand for it, in order
    int64_t pulled_at;    // its last pull by one of those; 0 without a name
    bool unpacked;        // false after a pull that failed or was killed
    uint64_t file_bytes;  // of all its trees
    uint64_t layer_bytes; // of its blobs, which other images may share
} StoredImage;

typedef struct {
    StoredImage *items;
    size_t count;
} ImageCatalog;

// In the order of their digests.
int image_catalog_read(const ImageStore *store, ImageCatalog *catalog, Error *err) MUST_CHECK;
// NULL if there is none.
const StoredImage *image_catalog_find(const ImageCatalog *catalog, const char *digest);

#define IMAGE_NOT_STORED "is not stored; `stockade image list` shows what is"
// The digest of the one stored image whose digits start with `hex`. Fails with the code ENOENT if
// there is none.
int image_complete_digest(const ImageStore *store, const char *hex, const char **digest, Error *err)
    MUST_CHECK;

// Fails with the code EBUSY if something outside the image store still needs the image.
typedef int ImageUseCheck(const char *digest, Error *err);

// Removes an image with its names. `check` runs while nobody can begin to use it. Fails with the
// code EBUSY if the image is needed, is held, or has gained a name since the catalog was read.
int image_remove(const ImageStore *store, const StoredImage *image, ImageUseCheck *check,
                 bool dry_run, Error *err) MUST_CHECK;
// Removes one name, and leaves its image.
int image_remove_name(const ImageStore *store, const char *reference, Error *err) MUST_CHECK;

// Deletes the blobs that no image needs, and what killed work has left. Fails with the code EAGAIN
// while a pull or a removal is under way.
int image_collect(const ImageStore *store, Error *err) MUST_CHECK;
