#include "jail/image/sweep.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/base/string_map.h"
#include "jail/image/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

static int compare_texts(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static int list_folder(Arena *arena, const char *folder, Strings *names, Error *err) {
    AUTO_CLOSEDIR DIR *listing = dir_open(AT_FDCWD, folder);
    for (const struct dirent *entry; listing && (entry = dir_next(listing));)
        strings_add(arena, names, entry->d_name);
    return errno && errno != ENOENT ? fail_errno(err, "cannot list %s", folder) : 0;
}

static const char *digest_named(Arena *arena, const char *name) {
    const char *digest = arena_printf(arena, IMAGE_DIGEST_PREFIX "%s", name);
    return image_digest_hex(digest) ? digest : NULL;
}

int image_list_digests(const ImageStore *store, Strings *digests, Error *err) {
    Strings names = {0};
    if (list_folder(store->arena, image_store_path(store, "images"), &names, err) < 0)
        return -1;
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, compare_texts);
    for (size_t i = 0; i < names.count; i++)
        if (digest_named(store->arena, names.items[i]))
            strings_add(store->arena, digests, digest_named(store->arena, names.items[i]));
    return 0;
}

// Deletes all in a folder but the blobs in `needed`. It goes on after a failure.
static int clear(const ImageStore *store, const char *part, const StringMap *needed, Error *err) {
    const char *folder = image_store_path(store, part);
    Strings names = {0};
    int status = list_folder(store->arena, folder, &names, err);
    for (size_t i = 0; i < names.count; i++) {
        const char *digest = digest_named(store->arena, names.items[i]);
        bool stays = digest && string_map_get(needed, digest, strlen(digest));
        if (!stays && image_delete(path_join(store->arena, folder, names.items[i]), err) < 0)
            status = -1;
    }
    return status;
}

int image_sweep_unfinished(const ImageStore *store, Error *err) {
    return clear(store, "work", &(StringMap){0}, err);
}

int image_sweep(const ImageStore *store, Error *err) {
    Strings digests = {0};
    StringMap needed = {0};
    if (image_list_digests(store, &digests, err) < 0)
        return -1;
    for (size_t i = 0; i < digests.count; i++) {
        ImageDescription description = {0};
        // An image without a description was never finished, and needs nothing.
        if (image_description_read(store, digests.items[i], &description, err) < 0 &&
            err->code != ENOENT)
            return fail_context(err, "cannot tell which layers are still needed");
        for (char **blob = description.blobs.items; blob && *blob; blob++)
            string_map_put(store->arena, &needed, *blob, strlen(*blob), *blob);
    }
    int status = clear(store, "blobs/sha256", &needed, err);
    return clear(store, "work", &needed, err) < 0 ? -1 : status;
}
