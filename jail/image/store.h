// The image store, which all of a user's jails share. In STATE/images/:
//
//   format               its version
//   lock                 see ImageLock
//   blobs/sha256/HEX     manifests, configs and layers, as they were fetched
//   names/HASH           the image that a reference stands for
//   images/HEX/          one image, by its manifest's digest: its description and its accounts
//   images/HEX/IDS/root  its files, flattened, with the owners of one id map
//   work/                what is being unpacked or deleted
//
// Everything is made under another name and then renamed, so a kill leaves only files in work/ and
// partial blobs. Whoever uses an image holds its folder, and nobody removes a folder that is held.
#pragma once

#include "jail/config/config.h"
#include "jail/image/reference.h"

#include <jansson.h>

typedef struct {
    Arena *arena;
    const char *folder;
} ImageStore;

// Finds and checks the store. Without `create`, fails with the code ENOENT if there is none.
int image_store_open(Arena *arena, bool create, ImageStore *store, Error *err) MUST_CHECK;
// A path in the store.
const char *image_store_path(const ImageStore *store, const char *path);
// The path of `file` in an image's folder; with "", of the folder.
const char *image_path(const ImageStore *store, const char *digest, const char *file);
// A path in work/ that no other process has or will have.
const char *image_work_path(const ImageStore *store);

// Whether the digest and the id map are there, and safe to put into paths.
bool image_is_pinned(const ConfigImage *image);

// Returns a descriptor that keeps the image from being removed until it is closed. Fails with the
// code ENOENT if the image is not stored.
int image_hold(const ImageStore *store, const char *digest, Error *err) MUST_CHECK;
// The same, but shuts out all others. Fails with the code EAGAIN if the image is held.
int image_hold_alone(const ImageStore *store, const char *digest, Error *err) MUST_CHECK;

// Locks on bytes of the file "lock". All that were taken through a descriptor end when it closes.
typedef enum {
    LOCK_WORKING, // shared by all who write to blobs/ or work/; waits
    LOCK_ALONE,   // nobody is working, so whatever is unfinished is left over; does not wait
    LOCK_KEY,     // the one who fetches a reference or unpacks an image, named by `key`; waits
    LOCK_KEY_IF_FREE,
} ImageLock;
int image_lock_open(const ImageStore *store, Error *err) MUST_CHECK;
// Those that do not wait fail with the code EAGAIN.
int image_lock(int lock, ImageLock kind, const char *key, Error *err) MUST_CHECK;

// Replaces a file at one stroke, durably. The caller has LOCK_WORKING.
int image_write_file(const ImageStore *store, const char *path, const char *data, size_t length,
                     Error *err) MUST_CHECK;
// The same for a value, which it releases.
int image_write_json(const ImageStore *store, const char *path, json_t *value, Error *err)
    MUST_CHECK;
// NULL on failure, with the code ENOENT if there is no such file.
json_t *image_read_json(const char *path, Error *err);
// A copy of the string at `key`, or NULL.
const char *image_json_text(Arena *arena, const json_t *object, const char *key);
// Appends copies of the strings in an array.
void image_json_texts(Arena *arena, const json_t *array, Strings *texts);

static inline void json_release(json_t **value) {
    json_decref(*value);
}
#define AUTO_JSON CLEANUP(json_release)
