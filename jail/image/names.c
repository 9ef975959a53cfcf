#include "jail/image/names.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <sha2.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *image_source_stamp(Arena *arena, const ImageReference *reference) {
    if (reference->source == IMAGE_REGISTRY)
        return NULL;
    // A layout's other files are named by their content.
    const char *path = reference->source == IMAGE_OCI_FOLDER
                           ? path_join(arena, reference->path, "index.json")
                           : reference->path;
    struct stat status;
    if (stat(path, &status) < 0)
        return errno == ENOENT ? NULL : "unreadable";
    return arena_printf(arena, "%llu %lld %lld.%09ld", (unsigned long long)status.st_ino,
                        (long long)status.st_size, (long long)status.st_ctim.tv_sec,
                        status.st_ctim.tv_nsec);
}

static const char *name_path(const ImageStore *store, const char *reference) {
    char hash[SHA256_DIGEST_STRING_LENGTH];
    return arena_printf(store->arena, "%s/names/%s", store->folder,
                        SHA256Data((const uint8_t *)reference, strlen(reference), hash));
}

// A damaged name counts as missing.
static int read_name(Arena *arena, const char *path, ImageName *name, Error *err) {
    AUTO_JSON json_t *stored = image_read_json(path, err);
    if (!stored && err->code != EBADMSG)
        return -1;
    *name = (ImageName){
        image_json_text(arena, stored, "reference"), image_json_text(arena, stored, "digest"),
        image_json_text(arena, stored, "source_digest"), image_json_text(arena, stored, "stamp"),
        json_integer_value(json_object_get(stored, "pulled_at"))};
    if (!name->reference || !name->digest || !image_digest_hex(name->digest) ||
        !name->source_digest)
        return fail(err, ENOENT, "%s is damaged", path);
    return 0;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const ImageName *)left)->reference, ((const ImageName *)right)->reference);
}

int image_names_list(const ImageStore *store, ImageNames *names, Error *err) {
    const char *folder = image_store_path(store, "names");
    *names = (ImageNames){0};
    AUTO_CLOSEDIR DIR *listing = dir_open(AT_FDCWD, folder);
    for (const struct dirent *entry; listing && (entry = dir_next(listing));) {
        ImageName name;
        if (read_name(store->arena, path_join(store->arena, folder, entry->d_name), &name, err) ==
            0)
            ARENA_PUSH(store->arena, names->items, names->count, name);
        else if (err->code != ENOENT)
            return -1;
    }
    if (errno && errno != ENOENT)
        return fail_errno(err, "cannot list %s", folder);
    if (names->count)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
    return 0;
}

static bool has_digest_of(Arena *arena, const ImageName *name, const ImageReference *wanted) {
    ImageReference stored;
    Error ignored;
    return (!strcmp(name->digest, wanted->digest) ||
            !strcmp(name->source_digest, wanted->digest)) &&
           image_reference_parse(arena, name->reference, NULL, &stored, &ignored) == 0 &&
           stored.source == IMAGE_REGISTRY && !strcmp(stored.registry, wanted->registry) &&
           !strcmp(stored.repository, wanted->repository);
}

int image_name_find(const ImageStore *store, const ImageReference *reference, ImageName *name,
                    Error *err) {
    if (read_name(store->arena, name_path(store, reference->name), name, err) == 0)
        return 0;
    ImageNames names = {0};
    if (err->code != ENOENT || (reference->digest && image_names_list(store, &names, err) < 0))
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        *name = names.items[i];
        if (has_digest_of(store->arena, name, reference))
            return 0;
    }
    return fail(err, ENOENT, "the image %s is not stored", reference->name);
}

int image_name_write(const ImageStore *store, const ImageName *name, Error *err) {
    return image_write_json(store, name_path(store, name->reference),
                            json_pack("{ss ss ss ss? sI}", "reference", name->reference, "digest",
                                      name->digest, "source_digest", name->source_digest, "stamp",
                                      name->stamp, "pulled_at", (json_int_t)name->pulled_at),
                            err);
}

int image_name_delete(const ImageStore *store, const char *reference, Error *err) {
    if (unlink(name_path(store, reference)) < 0 && errno != ENOENT)
        return fail_errno(err, "cannot remove the name %s", reference);
    return 0;
}
