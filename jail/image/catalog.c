#include "jail/image/catalog.h"

#include "jail/base/fd.h"
#include "jail/image/names.h"
#include "jail/image/sweep.h"
#include "jail/image/tree.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static uint64_t layer_bytes(const ImageStore *store, const char *digest) {
    ImageDescription description;
    Error ignored;
    uint64_t bytes = 0;
    if (image_description_read(store, digest, &description, &ignored) < 0)
        return 0;
    for (size_t i = 0; i < description.blobs.count; i++) {
        struct stat status;
        if (stat(image_blob_path(store, description.blobs.items[i]), &status) == 0)
            bytes += (uint64_t)status.st_size;
    }
    return bytes;
}

static void add_names(Arena *arena, const ImageNames *names, StoredImage *image) {
    for (size_t i = 0; i < names->count; i++) {
        const ImageName *name = &names->items[i];
        if (strcmp(name->digest, image->digest) != 0)
            continue;
        strings_add(arena, &image->names, name->reference);
        if (name->pulled_at > image->pulled_at)
            image->pulled_at = name->pulled_at;
    }
}

int image_catalog_read(const ImageStore *store, ImageCatalog *catalog, Error *err) {
    Strings digests = {0};
    ImageNames names;
    *catalog = (ImageCatalog){0};
    if (image_list_digests(store, &digests, err) < 0 || image_names_list(store, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < digests.count; i++) {
        StoredImage image = {.digest = digests.items[i]};
        image.unpacked = image_tree_count(store, image.digest, &image.file_bytes) > 0;
        image.layer_bytes = layer_bytes(store, image.digest);
        add_names(store->arena, &names, &image);
        ARENA_PUSH(store->arena, catalog->items, catalog->count, image);
    }
    return 0;
}

const StoredImage *image_catalog_find(const ImageCatalog *catalog, const char *digest) {
    for (size_t i = 0; i < catalog->count; i++)
        if (strcmp(catalog->items[i].digest, digest) == 0)
            return &catalog->items[i];
    return NULL;
}

int image_complete_digest(const ImageStore *store, const char *hex, const char **digest,
                          Error *err) {
    Strings digests = {0};
    if (image_list_digests(store, &digests, err) < 0)
        return -1;
    size_t found = 0;
    for (size_t i = 0; i < digests.count; i++) {
        if (strncmp(image_digest_hex(digests.items[i]), hex, strlen(hex)) != 0)
            continue;
        *digest = digests.items[i];
        found++;
    }
    if (found > 1)
        return fail(err, EINVAL, "more than one image's digest starts with %s", hex);
    return found ? 0 : fail(err, ENOENT, "the image %s " IMAGE_NOT_STORED, hex);
}

static int open_for_work(const ImageStore *store, Error *err) {
    AUTO_CLOSE int lock = image_lock_open(store, err);
    return lock < 0 || image_lock(lock, LOCK_WORKING, NULL, err) < 0 ? -1 : fd_take(&lock);
}

// It does not wait: the pull that has the name may be waiting for the image that we hold.
static int lock_name(int lock, const char *reference, Error *err) {
    if (image_lock(lock, LOCK_KEY_IF_FREE, reference, err) == 0)
        return 0;
    return err->code == EAGAIN ? fail(err, EBUSY, "%s is being pulled", reference) : -1;
}

static bool has_name(const StoredImage *image, const char *reference) {
    for (size_t i = 0; i < image->names.count; i++)
        if (strcmp(image->names.items[i], reference) == 0)
            return true;
    return false;
}

// Gives the names that the image has now. It gains none while it is held alone, and the locks keep
// these from moving to another image.
static int lock_names(const ImageStore *store, int lock, const StoredImage *image, StoredImage *now,
                      Error *err) {
    ImageNames names;
    for (size_t i = 0; i < image->names.count; i++)
        if (lock_name(lock, image->names.items[i], err) < 0)
            return -1;
    if (image_names_list(store, &names, err) < 0)
        return -1;
    *now = (StoredImage){.digest = image->digest};
    add_names(store->arena, &names, now);
    for (size_t i = 0; i < now->names.count; i++)
        if (!has_name(image, now->names.items[i]))
            return fail(err, EBUSY, "it has just been pulled as %s", now->names.items[i]);
    return 0;
}

int image_remove(const ImageStore *store, const StoredImage *image, ImageUseCheck *check,
                 bool dry_run, Error *err) {
    StoredImage now;
    AUTO_CLOSE int lock = open_for_work(store, err);
    if (lock < 0)
        return -1;
    AUTO_CLOSE int hold = image_hold_alone(store, image->digest, err);
    if ((hold < 0 && err->code != EAGAIN) || check(image->digest, err) < 0)
        return -1;
    if (hold < 0)
        return fail(err, EBUSY, "another stockade is running, pulling or removing it");
    if (lock_names(store, lock, image, &now, err) < 0)
        return -1;
    if (dry_run)
        return 0;
    // In this order, a kill leaves a whole image without a name, or files in work/.
    for (size_t i = 0; i < now.names.count; i++)
        if (image_name_delete(store, now.names.items[i], err) < 0)
            return -1;
    const char *folder = image_path(store, image->digest, ""), *trash = image_work_path(store);
    if (rename(folder, trash) < 0)
        return fail_errno(err, "cannot move %s away", folder);
    fd_close(&hold);
    return image_delete(trash, err);
}

int image_remove_name(const ImageStore *store, const char *reference, Error *err) {
    AUTO_CLOSE int lock = open_for_work(store, err);
    if (lock < 0 || lock_name(lock, reference, err) < 0)
        return -1;
    return image_name_delete(store, reference, err);
}

int image_collect(const ImageStore *store, Error *err) {
    AUTO_CLOSE int lock = image_lock_open(store, err);
    if (lock < 0 || image_lock(lock, LOCK_ALONE, NULL, err) < 0)
        return -1;
    return image_sweep(store, err);
}
