// Reads the JSON documents that describe an image. All of them are untrusted.
#include "jail/image/helper/manifest.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#define ARCHITECTURE_ALIAS "x86_64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#define ARCHITECTURE_ALIAS "aarch64"
#else
#error "this architecture's name in images is not known"
#endif

enum { RANK_UNSTATED = 100, RANK_UNUSABLE = INT_MAX };

static const char *const LAYER_TYPES[] = {
    OCI_LAYER,
    OCI_LAYER "+gzip",
    OCI_LAYER "+zstd",
    DOCKER_TYPE("image.rootfs.diff.tar"),
    DOCKER_TYPE("image.rootfs.diff.tar.gzip"),
    DOCKER_TYPE("image.rootfs.diff.tar.zstd"),
};

const char *member_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool member_is(const json_t *object, const char *key, const char *text) {
    return !strcmp(member_text(object, key), text);
}

json_t *document_parse(const Buffer *text, const char *what, Error *err) {
    // With a key twice, a scanner and a runtime could see different images under one digest.
    json_error_t error;
    json_t *document = json_loadb(buffer_text(text), text->length, JSON_REJECT_DUPLICATES, &error);
    if (!document)
        error_set(err, EINVAL, "%s is not valid JSON: %s", what, error.text);
    return document;
}

bool document_is_index(const json_t *document) {
    return json_object_get(document, "manifests") && !json_object_get(document, "layers");
}

static int parse_descriptor(const json_t *descriptor, const char *what, uint64_t max_size,
                            Blob *blob, Error *err) {
    const char *digest = member_text(descriptor, "digest");
    const json_t *size = json_object_get(descriptor, "size");
    if (!image_digest_hex(digest))
        return fail(err, EINVAL, "%s has the digest \"%.80s\", which is not sha256:HEX", what,
                    digest);
    if (!json_is_integer(size) || json_integer_value(size) < 0)
        return fail(err, EINVAL, "%s %s has no valid size", what, digest);
    memcpy(blob->digest.text, digest, sizeof blob->digest.text);
    blob->size = (uint64_t)json_integer_value(size);
    if (blob->size > max_size)
        return fail(err, EFBIG, "%s %s is larger than %d MiB", what, digest, (int)(max_size >> 20));
    return 0;
}

// Lower is better: the baseline runs on every machine that a home folder may be shared with.
static int rank_variant(const char *variant) {
#if defined(__x86_64__)
    bool v2 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
    bool v3 = v2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
              __builtin_cpu_supports("fma");
    bool v4 = v3 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
              __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    const char *usable[] = {"", "v1", v2 ? "v2" : "", v3 ? "v3" : "", v4 ? "v4" : ""};
#else
    const char *usable[] = {"", "v8", "8", "v8.0"};
#endif
    for (size_t i = 0; i < COUNT(usable); i++)
        if (!strcmp(variant, usable[i]))
            return (int)i;
    return RANK_UNUSABLE;
}

// An index's entry and a config name a platform with the same three members.
static int rank_platform(const json_t *platform) {
    if (!member_is(platform, "os", "linux") && !member_is(platform, "os", ""))
        return RANK_UNUSABLE;
    if (member_is(platform, "architecture", ""))
        return RANK_UNSTATED;
    if (!member_is(platform, "architecture", ARCHITECTURE) &&
        !member_is(platform, "architecture", ARCHITECTURE_ALIAS))
        return RANK_UNUSABLE;
    return rank_variant(member_text(platform, "variant"));
}

static void add_platform(Buffer *list, const json_t *platform) {
    const char *variant = member_text(platform, "variant");
    buffer_printf(list, "%s%.20s/%.20s%s%.20s", list->length ? ", " : "",
                  member_text(platform, "os"), member_text(platform, "architecture"),
                  *variant ? "/" : "", variant);
}

static int fail_platform(const Buffer *platforms, Error *err) {
    return fail(err, ENOEXEC, "there is no image for this machine (linux/%s), only for %s",
                ARCHITECTURE, buffer_text(platforms));
}

bool index_entry_is_image(const json_t *entry) {
    static const char *const types[] = {"", OCI_MANIFEST, OCI_INDEX, DOCKER_MANIFEST, DOCKER_INDEX};
    const json_t *annotations = json_object_get(entry, "annotations");
    bool known = false;
    for (size_t i = 0; i < COUNT(types); i++)
        known |= member_is(entry, "mediaType", types[i]);
    bool artifact = !member_is(entry, "artifactType", "") &&
                    !member_is(entry, "artifactType", OCI_CONFIG) &&
                    !member_is(entry, "artifactType", DOCKER_TYPE("container.image.v1+json"));
    return known && !artifact && !json_object_get(annotations, "vnd.docker.reference.type") &&
           !member_is(json_object_get(entry, "platform"), "os", "unknown");
}

int index_choose(const json_t *entries, Blob *chosen, Error *err) {
    AUTO_BUFFER Buffer platforms = {0};
    const json_t *best = NULL;
    int best_rank = RANK_UNUSABLE;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *platform = json_object_get(entry, "platform");
        if (!index_entry_is_image(entry))
            continue;
        add_platform(&platforms, platform);
        if (rank_platform(platform) < best_rank) {
            best_rank = rank_platform(platform);
            best = entry;
        }
    }
    if (best)
        return parse_descriptor(best, "the manifest", MANIFEST_MAX_SIZE, chosen, err);
    return platforms.length ? fail_platform(&platforms, err)
                            : fail(err, ENOENT, "the index lists no container image");
}

int config_check_platform(const json_t *config, Error *err) {
    if (!json_is_object(config))
        return fail(err, EINVAL, "the image's config is not a JSON object");
    if (rank_platform(config) != RANK_UNUSABLE)
        return 0;
    AUTO_BUFFER Buffer platform = {0};
    add_platform(&platform, config);
    return fail_platform(&platform, err);
}

static int check_layer_type(const char *type, Error *err) {
    for (size_t i = 0; i < COUNT(LAYER_TYPES); i++)
        if (!strcmp(type, LAYER_TYPES[i]))
            return 0;
    if (strstr(type, ".foreign.") || strstr(type, ".nondistributable."))
        return fail(err, ENOTSUP,
                    "the image has a foreign layer, which its registry does not hold");
    return fail(err, ENOTSUP, "a layer has the unsupported media type \"%.100s\"", type);
}

static int add_layer(Arena *arena, const json_t *descriptor, Manifest *manifest, Error *err) {
    Blob layer;
    if (check_layer_type(member_text(descriptor, "mediaType"), err) < 0 ||
        parse_descriptor(descriptor, "the layer", 1ULL << 40, &layer, err) < 0)
        return -1;
    for (size_t i = 0; i < manifest->layer_count; i++)
        if (!strcmp(manifest->layers[i].digest.text, layer.digest.text))
            return blob_check(&manifest->layers[i], &layer, err);
    ARENA_PUSH(arena, manifest->layers, manifest->layer_count, layer);
    return 0;
}

int manifest_check_schema(const json_t *document, Error *err) {
    if (json_integer_value(json_object_get(document, "schemaVersion")) != 1)
        return 0;
    return fail(err, ENOTSUP,
                "the image has Docker's obsolete schema 1; push it again with a current tool");
}

int manifest_parse(Arena *arena, const json_t *document, Manifest *manifest, Error *err) {
    const json_t *config = json_object_get(document, "config");
    const json_t *layers = json_object_get(document, "layers");
    json_int_t version = json_integer_value(json_object_get(document, "schemaVersion"));
    *manifest = (Manifest){0};
    if (manifest_check_schema(document, err) < 0)
        return -1;
    // An image without layers may have null for them.
    if (version != 2 || !config || json_object_get(document, "manifests") ||
        !(json_is_array(layers) || json_is_null(layers)))
        return fail(err, EINVAL, "the manifest is neither an image's nor an index");
    if (!member_is(config, "mediaType", OCI_CONFIG) &&
        !member_is(config, "mediaType", DOCKER_TYPE("container.image.v1+json")))
        return fail(err, ENOTSUP, "it is not a container image: its config is a \"%.100s\"",
                    member_text(config, "mediaType"));
    if (json_array_size(layers) > MANIFEST_MAX_LAYERS)
        return fail(err, EFBIG, "the image has more than %d layers", MANIFEST_MAX_LAYERS);
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (add_layer(arena, json_array_get(layers, i), manifest, err) < 0)
            return -1;
    return parse_descriptor(config, "the config", MANIFEST_MAX_SIZE, &manifest->config, err);
}
