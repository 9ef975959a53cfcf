// An OCI image layout as a source: oci:DIR and oci-archive:FILE.
#include "jail/image/helper/local.h"

#include <errno.h>
#include <string.h>

static const char *blob_path(const Local *local, const Blob *blob) {
    return arena_printf(local->pull->arena, "blobs/sha256/%s", image_digest_hex(blob->digest.text));
}

static int read_manifest(Source *source, const Blob *blob, Buffer *text, Error *err) {
    Local *local = (Local *)source;
    return local_read(local, blob_path(local, blob), text, err);
}

static int store_blobs(Source *source, const Blob *blobs, size_t count, Error *err) {
    Local *local = (Local *)source;
    for (size_t i = 0; i < count; i++)
        if (local_store(local, blob_path(local, &blobs[i]), &blobs[i], err) < 0)
            return -1;
    return 0;
}

static const char *tag_of(const json_t *entry) {
    return member_text(json_object_get(entry, "annotations"), "org.opencontainers.image.ref.name");
}

// Docker and containerd write the image's full name beside its tag.
static const char *name_of(const json_t *entry) {
    const char *name =
        member_text(json_object_get(entry, "annotations"), "io.containerd.image.name");
    return *name ? name : tag_of(entry);
}

// Several entries of one name are one image for several platforms. Several names need a choice.
static int choose_entry(const json_t *entries, const char *tag, Blob *chosen, Error *err) {
    json_auto_t *matches = json_array();
    AUTO_BUFFER Buffer names = {0};
    bool ambiguous = false;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        const char *name = name_of(entry);
        if (!index_entry_is_image(entry))
            continue;
        if (*name)
            buffer_printf(&names, "%s%.200s", names.length ? ", " : "", name);
        if (tag && strcmp(tag, name) != 0 && strcmp(tag, tag_of(entry)) != 0)
            continue;
        const json_t *first = json_array_get(matches, 0);
        // Without names and platforms, nothing tells two entries apart.
        if (first && strcmp(member_text(first, "digest"), member_text(entry, "digest")) != 0)
            ambiguous |= strcmp(name, name_of(first)) != 0 || !json_object_get(entry, "platform");
        json_array_append(matches, entry);
    }
    const char *known = names.length ? buffer_text(&names) : "none";
    if (ambiguous)
        return fail(err, EINVAL, "it holds several images, so add :TAG; its tags are: %s", known);
    if (tag && !json_array_size(matches))
        return fail(err, ENOENT, "it has no tag %s; its tags are: %s", tag, known);
    return index_choose(matches, chosen, err);
}

int layout_open(const Pull *pull, Source **source, Buffer *top, Error *err) {
    Local *local = arena_alloc(pull->arena, sizeof *local);
    *source = &local->source;
    if (local_open(local, pull, err) < 0)
        return -1;
    local->source.read_manifest = read_manifest;
    local->source.store_blobs = store_blobs;

    AUTO_BUFFER Buffer text = {0};
    if (local_read(local, "index.json", &text, err) < 0) {
        Error unused;
        Extent extent;
        if (pull->reference.source == IMAGE_OCI_ARCHIVE &&
            local_find(local, "manifest.json", &extent, &unused) == 0)
            error_suffix(err, "for what `docker save` wrote, use docker-archive:FILE");
        return fail_context(err, "it is not an OCI layout");
    }
    json_auto_t *index = document_parse(&text, "index.json", err);
    Blob chosen;
    if (!index ||
        choose_entry(json_object_get(index, "manifests"), pull->reference.tag, &chosen, err) < 0 ||
        read_manifest(*source, &chosen, top, err) < 0)
        return -1;
    Blob found = blob_of(top);
    return blob_check(&chosen, &found, err);
}
