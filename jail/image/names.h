// The store's names: which image a reference stood for when it was last pulled.
#pragma once

#include "jail/image/reference.h"
#include "jail/image/store.h"

typedef struct {
    const char *reference;     // in its one spelling
    const char *digest;        // of the manifest
    const char *source_digest; // what the source calls it: the same, or that of an index
    const char *stamp;         // of a local source, from image_source_stamp(); else NULL
    int64_t pulled_at;
} ImageName;

typedef struct {
    ImageName *items;
    size_t count;
} ImageNames;

// A text that changes when a local source does. NULL for a registry, and for a source that is gone.
const char *image_source_stamp(Arena *arena, const ImageReference *reference);

// A reference with a digest also finds what was pulled from its repository by a tag. Fails with the
// code ENOENT if the store has no such name.
int image_name_find(const ImageStore *store, const ImageReference *reference, ImageName *name,
                    Error *err) MUST_CHECK;
// In the order of their references. A damaged name is left out, and the next pull replaces it.
int image_names_list(const ImageStore *store, ImageNames *names, Error *err) MUST_CHECK;

// For both, the caller has LOCK_WORKING, and LOCK_KEY for the reference.
int image_name_write(const ImageStore *store, const ImageName *name, Error *err) MUST_CHECK;
int image_name_delete(const ImageStore *store, const char *reference, Error *err) MUST_CHECK;
