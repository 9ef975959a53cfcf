// Indexes, manifests and configs, in OCI's and in Docker's media types.
#pragma once

#include "jail/image/helper/blobs.h"

#include <jansson.h>

// The distribution specification asks clients to take manifests of at least 4 MiB.
enum { MANIFEST_MAX_SIZE = 4 << 20, MANIFEST_MAX_LAYERS = 1024 };

#define OCI_TYPE(name) "application/vnd.oci.image." name
#define DOCKER_TYPE(name) "application/vnd.docker." name
#define OCI_INDEX OCI_TYPE("index.v1+json")
#define OCI_MANIFEST OCI_TYPE("manifest.v1+json")
#define OCI_CONFIG OCI_TYPE("config.v1+json")
#define OCI_LAYER OCI_TYPE("layer.v1.tar")
#define DOCKER_INDEX DOCKER_TYPE("distribution.manifest.list.v2+json")
#define DOCKER_MANIFEST DOCKER_TYPE("distribution.manifest.v2+json")

typedef struct {
    Blob config;
    Blob *layers; // each only once
    size_t layer_count;
} Manifest;

// A member that is a string, or else "".
const char *member_text(const json_t *object, const char *key);
// NULL on failure. `what` names the document in the error.
json_t *document_parse(const Buffer *text, const char *what, Error *err);
bool document_is_index(const json_t *document);

// Chooses this machine's image among an index's `entries`.
int index_choose(const json_t *entries, Blob *chosen, Error *err) MUST_CHECK;
// Whether an index's entry is an image or an index, and not a signature, an attestation or such.
bool index_entry_is_image(const json_t *entry);
// Refuses Docker's schema 1.
int manifest_check_schema(const json_t *document, Error *err) MUST_CHECK;
int manifest_parse(Arena *arena, const json_t *document, Manifest *manifest, Error *err) MUST_CHECK;
// Refuses the config of an image that this machine cannot run.
int config_check_platform(const json_t *config, Error *err) MUST_CHECK;
