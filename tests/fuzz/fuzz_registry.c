// An image reference, a WWW-Authenticate header, and an index, a manifest or a config.
#include "tests/fuzz/fuzz.h"

#include "jail/image/helper/challenge.h"
#include "jail/image/helper/manifest.h"

#include <string.h>

// The parts of a registry's reference go into a URL unescaped.
static void check_reference(Arena *arena, const char *text) {
    Error err = {0};
    ImageReference first, again;
    if (!succeeded(image_reference_parse(arena, text, "/work", &first, &err), &err))
        return;
    REQUIRE(image_reference_parse(arena, first.name, "/other", &again, &err) == 0);
    REQUIRE(again.source == first.source && strcmp(again.name, first.name) == 0);
    if (first.source != IMAGE_REGISTRY)
        return;
    REQUIRE(!strpbrk(first.server, "/@?#%\\ ") && !strpbrk(first.repository, ":@?#%\\ "));
    REQUIRE(!strstr(first.repository, ".."));
    REQUIRE(first.digest ? image_digest_hex(first.digest) != NULL : !strpbrk(first.tag, "/?#% "));
}

static void check_challenge(Arena *arena, const char *text) {
    Challenge challenge = {0};
    challenge_parse(arena, text, &challenge);
    REQUIRE(challenge.bearer || (!challenge.realm && !challenge.service && !challenge.scope));
}

// A digest becomes a file's name, and a size bounds a read.
static void check_blob(const Blob *blob, uint64_t max_size) {
    REQUIRE(image_digest_hex(blob->digest.text) && blob->size <= max_size);
}

static void check_document(Arena *arena, Input input) {
    Error err = {0};
    AUTO_BUFFER Buffer text = {0};
    buffer_add(&text, input.data, input.length);
    json_auto_t *document = document_parse(&text, "it", &err);
    if (!succeeded(document ? 0 : -1, &err))
        return;
    (void)succeeded(config_check_platform(document, &err), &err);
    Blob chosen;
    if (succeeded(index_choose(json_object_get(document, "manifests"), &chosen, &err), &err))
        check_blob(&chosen, MANIFEST_MAX_SIZE);
    Manifest manifest;
    if (!succeeded(manifest_parse(arena, document, &manifest, &err), &err))
        return;
    REQUIRE(!document_is_index(document));
    check_blob(&manifest.config, MANIFEST_MAX_SIZE);
    for (size_t i = 0; i < manifest.layer_count; i++)
        check_blob(&manifest.layers[i], INT64_MAX);
}

void fuzz(Arena *arena, Input input) {
    check_reference(arena, take_text(arena, &input));
    check_challenge(arena, take_text(arena, &input));
    check_document(arena, input);
}
