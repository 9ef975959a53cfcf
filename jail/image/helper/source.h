// Where an image comes from. fetch.c walks from the top document to the layers in the same way for
// every source.
#pragma once

#include "jail/image/helper/manifest.h"

typedef struct {
    Arena *arena;
    ImageReference reference;
    int blobs;
    bool plain_http, progress;
} Pull;

typedef struct Source Source;
struct Source {
    // Reads an index or a manifest. The caller checks it.
    int (*read_manifest)(Source *source, const Blob *blob, Buffer *text, Error *err);
    // Returns once all of them are in the folder of blobs.
    int (*store_blobs)(Source *source, const Blob *blobs, size_t count, Error *err);
    void (*close)(Source *source);
};

// Each reads the index or manifest that the reference names into `top`. If it has set `*source`,
// the caller closes that, also after a failure.
int registry_open(const Pull *pull, Source **source, Buffer *top, Error *err) MUST_CHECK;
int layout_open(const Pull *pull, Source **source, Buffer *top, Error *err) MUST_CHECK;
int docker_archive_open(const Pull *pull, Source **source, Buffer *top, Error *err) MUST_CHECK;
