// What `docker save` writes, as a source. Such an archive lists files and has no manifest with
// digests, so this writes an OCI manifest for it, which depends on the image's content alone.
#include "jail/image/helper/local.h"

#include <archive.h>
#include <errno.h>
#include <string.h>

enum { CHUNK = 1 << 16 };

typedef struct {
    Local local;
    StringMap files; // from a digest to the name of the member that has it
} DockerArchive;

static int store_blobs(Source *source, const Blob *blobs, size_t count, Error *err) {
    DockerArchive *archive = (DockerArchive *)source;
    for (size_t i = 0; i < count; i++) {
        const char *digest = blobs[i].digest.text;
        const char *name = string_map_get(&archive->files, digest, strlen(digest));
        if (local_store(&archive->local, name, &blobs[i], err) < 0)
            return -1;
    }
    return 0;
}

static json_t *describe(DockerArchive *archive, const char *name, const char *type,
                        const Blob *blob) {
    Arena *arena = archive->local.pull->arena;
    const char *digest = arena_strdup(arena, blob->digest.text);
    string_map_put(arena, &archive->files, digest, strlen(digest), arena_strdup(arena, name));
    return json_pack("{ss ss sI}", "mediaType", type, "digest", digest, "size",
                     (json_int_t)blob->size);
}

static bool same_name(const char *left, const char *right) {
    AUTO_ARENA Arena arena = {0};
    ImageReference a, b;
    Error unused;
    return image_reference_parse(&arena, left, NULL, &a, &unused) == 0 &&
           image_reference_parse(&arena, right, NULL, &b, &unused) == 0 && !strcmp(a.name, b.name);
}

static const json_t *choose_image(const json_t *images, const char *wanted, Error *err) {
    if (!wanted && json_array_size(images) == 1)
        return json_array_get(images, 0);
    AUTO_BUFFER Buffer names = {0};
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *tags = json_object_get(json_array_get(images, i), "RepoTags");
        for (size_t j = 0; j < json_array_size(tags); j++) {
            const char *name = json_string_value(json_array_get(tags, j));
            if (name && wanted && same_name(name, wanted))
                return json_array_get(images, i);
            if (name)
                buffer_printf(&names, "%s%.200s", names.length ? ", " : "", name);
        }
    }
    const char *known = names.length ? buffer_text(&names) : "none";
    if (wanted)
        error_set(err, ENOENT, "it has no image %s; its names are: %s", wanted, known);
    else
        error_set(err, EINVAL, "it holds %zu images, so add :NAME; its names are: %s",
                  json_array_size(images), known);
    return NULL;
}

// A layer's file on its way to the decompressor.
typedef struct {
    Extent extent;
    EVP_MD_CTX *hash;
    char chunk[CHUNK];
} LayerInput;

static la_ssize_t read_layer(struct archive *reader, void *owner, const void **data) {
    LayerInput *input = owner;
    ssize_t size = extent_read(&input->extent, input->chunk, sizeof input->chunk);
    if (size < 0)
        archive_set_error(reader, errno, "%s", strerror(errno));
    else
        digest_add(input->hash, input->chunk, (size_t)size);
    *data = input->chunk;
    return size;
}

// Computes the digests of a compressed layer's file and of the tar inside it.
static int hash_compressed(Extent extent, Digest *outer, Digest *inner, Error *err) {
    LayerInput input = {.extent = extent, .hash = digest_start()};
    EVP_MD_CTX *hash = digest_start();
    AUTO_DECOMPRESSOR struct archive *reader = decompressor_new();
    archive_read_support_format_raw(reader);
    struct archive_entry *entry;
    char chunk[CHUNK];
    ssize_t size = -1;
    if (archive_read_open(reader, &input, NULL, read_layer, NULL) == ARCHIVE_OK &&
        archive_read_next_header(reader, &entry) == ARCHIVE_OK)
        while ((size = archive_read_data(reader, chunk, sizeof chunk)) > 0)
            digest_add(hash, chunk, (size_t)size);
    for (const void *rest; size >= 0 && input.extent.size;)
        size = read_layer(reader, &input, &rest) > 0 ? 0 : -1;
    *outer = digest_finish(input.hash);
    *inner = digest_finish(hash);
    return size < 0 ? fail(err, EINVAL, "%s", decompressor_error(reader)) : 0;
}

// The end of the layer's media type.
static const char *compression_of(Extent extent) {
    char magic[4] = {0};
    if (extent_read(&extent, magic, sizeof magic) < 0)
        return ""; // the copy meets the same error, and reports it
    if (!memcmp(magic, "\x1f\x8b\x08", 3))
        return "+gzip";
    return !memcmp(magic, "\x28\xb5\x2f\xfd", 4) ? "+zstd" : "";
}

// `diff_id` is the config's digest of the uncompressed layer. If the file is not compressed, it is
// checked against that when it is stored.
static json_t *describe_layer(DockerArchive *archive, const char *name, const char *diff_id,
                              Error *err) {
    Extent extent;
    if (!name || !image_digest_hex(diff_id)) {
        error_set(err, EINVAL, "a layer has no file, or no sha256 digest in the config");
        return NULL;
    }
    if (local_find(&archive->local, name, &extent, err) < 0)
        return NULL;
    Blob blob = {.size = extent.size};
    memcpy(blob.digest.text, diff_id, sizeof blob.digest.text);
    const char *compression = compression_of(extent);
    if (*compression) {
        Blob expected = blob, found = blob;
        if (hash_compressed(extent, &blob.digest, &found.digest, err) < 0 ||
            blob_check(&expected, &found, err) < 0) {
            error_prefix(err, "the layer %.200s", name);
            return NULL;
        }
    }
    return describe(archive, name,
                    arena_printf(archive->local.pull->arena, OCI_LAYER "%s", compression), &blob);
}

// Writers name the config by its digest: HEX.json, blobs/sha256/HEX or sha256:HEX.
static int check_config(const char *name, const Blob *found, Error *err) {
    const char *start = name;
    for (const char *at = name; *at; at++)
        if (*at == '/' || *at == ':')
            start = at + 1;
    if (strcspn(start, ".") != IMAGE_HEX_LENGTH)
        return 0;
    Blob expected = *found;
    memcpy(expected.digest.text + strlen(IMAGE_DIGEST_PREFIX), start, IMAGE_HEX_LENGTH);
    return blob_check(&expected, found, err);
}

static int write_manifest(DockerArchive *archive, const json_t *image, Buffer *top, Error *err) {
    const char *config_name = member_text(image, "Config");
    AUTO_BUFFER Buffer text = {0};
    if (!*config_name)
        return fail(err, EINVAL, "manifest.json names no config");
    if (local_read(&archive->local, config_name, &text, err) < 0)
        return -1;
    Blob config_blob = blob_of(&text);
    if (check_config(config_name, &config_blob, err) < 0)
        return -1;
    json_auto_t *config = document_parse(&text, "the image's config", err);
    if (!config)
        return -1;
    const json_t *files = json_object_get(image, "Layers");
    const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
    size_t count = json_array_size(files);
    if (count != json_array_size(diff_ids))
        return fail(err, EINVAL, "manifest.json lists %zu layers, and the config %zu", count,
                    json_array_size(diff_ids));
    if (count > MANIFEST_MAX_LAYERS)
        return fail(err, EFBIG, "the image has more than %d layers", MANIFEST_MAX_LAYERS);
    json_auto_t *layers = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *layer = describe_layer(archive, json_string_value(json_array_get(files, i)),
                                       json_string_value(json_array_get(diff_ids, i)), err);
        if (!layer)
            return -1;
        json_array_append_new(layers, layer);
    }
    json_auto_t *manifest =
        json_pack("{si ss so sO}", "schemaVersion", 2, "mediaType", OCI_MANIFEST, "config",
                  describe(archive, config_name, OCI_CONFIG, &config_blob), "layers", layers);
    AUTO_FREE char *dumped = json_dumps(manifest, JSON_COMPACT | JSON_SORT_KEYS);
    if (!dumped)
        return fail(err, ENOMEM, "cannot write a manifest");
    buffer_add_text(top, dumped);
    return 0;
}

int docker_archive_open(const Pull *pull, Source **source, Buffer *top, Error *err) {
    DockerArchive *archive = arena_alloc(pull->arena, sizeof *archive);
    *source = &archive->local.source;
    if (local_open(&archive->local, pull, err) < 0)
        return -1;
    (*source)->store_blobs = store_blobs; // `top` is no index, so no other manifest is read

    AUTO_BUFFER Buffer text = {0};
    if (local_read(&archive->local, "manifest.json", &text, err) < 0) {
        Error unused;
        Extent extent;
        if (local_find(&archive->local, "index.json", &extent, &unused) == 0)
            error_suffix(err, "for an OCI layout, use oci-archive:FILE");
        return fail_context(err, "it is not what `docker save` writes");
    }
    json_auto_t *images = document_parse(&text, "manifest.json", err);
    const json_t *image = images ? choose_image(images, pull->reference.tag, err) : NULL;
    return image ? write_manifest(archive, image, top, err) : -1;
}
