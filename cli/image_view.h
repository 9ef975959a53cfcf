// Images as `image list`, `check` and `inspect` show them.
#pragma once

#include "cli/json.h"

#include "jail/image/catalog.h"
#include "jail/store/image_uses.h"

typedef struct {
    ImageStore store;
    bool exists; // without a store, the lists are empty
    ImageCatalog catalog;
    ImageUses uses;
} ImagesView;

// Creates nothing.
int images_view_load(Arena *arena, ImagesView *view, Error *err) MUST_CHECK;

json_t *stored_image_json(const ImagesView *view, const StoredImage *image);
void images_view_describe(Buffer *out, const ImagesView *view);

// {"reference", "digest"}, or null for a config without an image.
json_t *config_image_json(const Config *config);
// Appends the line "image ...", if the config has one.
void config_image_describe(Buffer *out, const Config *config);
