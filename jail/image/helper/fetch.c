// `stockade-image fetch`: brings one image's manifest, config and layers into the folder of blobs.
// The manifest is stored last, after all that it names.
#include "jail/base/fd.h"
#include "jail/image/helper/source.h"
#include "jail/image/helper/verbs.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { MAX_NESTED_INDEXES = 8 };

static void source_close(Source **source) {
    if (*source)
        (*source)->close(*source);
}

static int source_open(const Pull *pull, Source **source, Buffer *top, Error *err) {
    switch (pull->reference.source) {
    case IMAGE_REGISTRY:
        return registry_open(pull, source, top, err);
    case IMAGE_DOCKER_ARCHIVE:
        return docker_archive_open(pull, source, top, err);
    default:
        return layout_open(pull, source, top, err);
    }
}

// Replaces an index in `text` by this machine's manifest, and parses that.
static int find_manifest(const Pull *pull, Source *source, Buffer *text, Manifest *manifest,
                         Error *err) {
    for (int depth = 0; depth <= MAX_NESTED_INDEXES; depth++) {
        json_auto_t *document = document_parse(text, "the manifest", err);
        if (!document)
            return -1;
        if (!document_is_index(document))
            return manifest_parse(pull->arena, document, manifest, err);
        Blob chosen;
        if (index_choose(json_object_get(document, "manifests"), &chosen, err) < 0)
            return -1;
        buffer_set_length(text, 0);
        if ((blobs_have(pull->blobs, &chosen) ? blobs_read(pull->blobs, &chosen, text, err)
                                              : source->read_manifest(source, &chosen, text, err)))
            return -1;
        Blob found = blob_of(text);
        if (blob_check(&chosen, &found, err) < 0)
            return -1;
    }
    return fail(err, ELOOP, "its indexes are nested more than %d deep", MAX_NESTED_INDEXES);
}

static int fetch_config(const Pull *pull, Source *source, const Blob *blob, Error *err) {
    AUTO_BUFFER Buffer text = {0};
    if (source->store_blobs(source, blob, 1, err) < 0 ||
        blobs_read(pull->blobs, blob, &text, err) < 0)
        return -1;
    json_auto_t *config = document_parse(&text, "the image's config", err);
    return config ? config_check_platform(config, err) : -1;
}

static int fetch(const Pull *pull, json_t *answer, Error *err) {
    CLEANUP(source_close) Source *source = NULL;
    AUTO_BUFFER Buffer text = {0};
    Manifest manifest;
    if (source_open(pull, &source, &text, err) < 0)
        return -1;
    json_object_set_new(answer, "manifest", json_null()); // so that it comes first
    json_object_set_new(answer, "digest", json_string(blob_of(&text).digest.text));
    if (find_manifest(pull, source, &text, &manifest, err) < 0)
        return -1;
    json_object_set_new(answer, "manifest", json_string(blob_of(&text).digest.text));
    blobs_sweep(pull->blobs, manifest.layers, manifest.layer_count);
    if (fetch_config(pull, source, &manifest.config, err) < 0 ||
        source->store_blobs(source, manifest.layers, manifest.layer_count, err) < 0)
        return -1;
    return blobs_add(pull->blobs, &text, err);
}

int fetch_verb(int argc, char **argv, json_t *answer, Error *err) {
    AUTO_ARENA Arena arena = {0};
    Pull pull = {.arena = &arena};
    bool valid = argc >= 2;
    for (int i = 2; i < argc; i++) {
        if (!strcmp(argv[i], "--plain-http"))
            pull.plain_http = true;
        else if (!strcmp(argv[i], "--progress"))
            pull.progress = true;
        else
            valid = false;
    }
    if (!valid)
        return fail(err, EINVAL, "usage: fetch BLOBS_FOLDER REFERENCE [--plain-http] [--progress]");
    if (image_reference_parse(&arena, argv[1], NULL, &pull.reference, err) < 0)
        return -1;
    AUTO_CLOSE int blobs = pull.blobs = blobs_open(argv[0], err);
    return blobs < 0 ? -1 : fetch(&pull, answer, err);
}
