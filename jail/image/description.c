#include "jail/image/description.h"

#include "jail/base/path.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#define DESCRIPTION_FILE "description.json"

const char *image_blob_path(const ImageStore *store, const char *digest) {
    return arena_printf(store->arena, "%s/blobs/sha256/%s", store->folder,
                        digest + strlen(IMAGE_DIGEST_PREFIX));
}

static int add_blob(json_t *blobs, const json_t *descriptor, Error *err) {
    json_t *digest = json_object_get(descriptor, "digest");
    if (!json_is_string(digest) || !image_digest_hex(json_string_value(digest)))
        return fail(err, EBADMSG, "the image's manifest names a blob without a SHA-256 digest");
    return json_array_append(blobs, digest);
}

// Builders write null for what is not set.
static json_t *setting(const json_t *settings, const char *key) {
    json_t *value = json_object_get(settings, key);
    return json_is_null(value) ? NULL : value;
}

static int add_list(json_t *list, const json_t *settings, const char *key, Error *err) {
    json_t *value = setting(settings, key);
    bool valid = !value || json_is_array(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        valid &= json_is_string(json_array_get(value, i));
    if (!valid)
        return fail(err, EBADMSG, "%s in the image's config is not a list of strings", key);
    // ENTRYPOINT [""] is how a Dockerfile takes back that of its base image.
    if (json_array_size(value) > 1 || json_string_length(json_array_get(value, 0)))
        json_array_extend(list, value);
    return 0;
}

static int check_text(const json_t *settings, const char *key, Error *err) {
    const json_t *value = setting(settings, key);
    if (value && (!json_is_string(value) || json_string_length(value) >= PATH_MAX - 1))
        return fail(err, EBADMSG, "%s in the image's config is not a string of under %d bytes", key,
                    PATH_MAX - 1);
    return 0;
}

int image_description_write(const ImageStore *store, const char *digest, Error *err) {
    AUTO_JSON json_t *manifest = image_read_json(image_blob_path(store, digest), err);
    AUTO_JSON json_t *blobs = json_pack("[s]", digest);
    if (!manifest || add_blob(blobs, json_object_get(manifest, "config"), err) < 0)
        return -1;
    const json_t *layers = json_object_get(manifest, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (add_blob(blobs, json_array_get(layers, i), err) < 0)
            return -1;
    AUTO_JSON json_t *config =
        image_read_json(image_blob_path(store, json_string_value(json_array_get(blobs, 1))), err);
    const json_t *settings = json_object_get(config, "config");
    AUTO_JSON json_t *env = json_array();
    AUTO_JSON json_t *command = json_array();
    if (!config || add_list(env, settings, "Env", err) < 0 ||
        add_list(command, settings, "Entrypoint", err) < 0 ||
        add_list(command, settings, "Cmd", err) < 0 || check_text(settings, "User", err) < 0 ||
        check_text(settings, "WorkingDir", err) < 0)
        return -1;
    return image_write_json(store, image_path(store, digest, DESCRIPTION_FILE),
                            json_pack("{sO sO sO? sO? sO}", "env", env, "command", command, "user",
                                      setting(settings, "User"), "workdir",
                                      setting(settings, "WorkingDir"), "blobs", blobs),
                            err);
}

int image_description_read(const ImageStore *store, const char *digest,
                           ImageDescription *description, Error *err) {
    Arena *arena = store->arena;
    const char *path = image_path(store, digest, DESCRIPTION_FILE);
    AUTO_JSON json_t *stored = image_read_json(path, err);
    if (!stored)
        return -1;
    *description = (ImageDescription){0};
    Strings env = {0};
    image_json_texts(arena, json_object_get(stored, "env"), &env);
    for (size_t i = 0; i < env.count; i++)
        if (env.items[i][0] != '=' && strchr(env.items[i], '='))
            ARENA_PUSH(arena, description->env.items, description->env.count, env.items[i]);
    image_json_texts(arena, json_object_get(stored, "command"), &description->command);
    image_json_texts(arena, json_object_get(stored, "blobs"), &description->blobs);
    const char *user = image_json_text(arena, stored, "user");
    const char *workdir = image_json_text(arena, stored, "workdir");
    description->user = user && user[0] ? user : NULL;
    if (workdir && workdir[0])
        description->workdir = path_normalize(arena, path_join(arena, "/", workdir));
    bool valid = description->blobs.count;
    for (size_t i = 0; i < description->blobs.count; i++)
        valid &= image_digest_hex(description->blobs.items[i]) != NULL;
    return valid ? 0 : fail(err, EBADMSG, "%s is damaged: it does not list the blobs", path);
}
