#include "jail/image/store.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/base/path.h"
#include "jail/plan/host.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, MOST_JSON_BYTES = 16 << 20 };

const char *image_store_path(const ImageStore *store, const char *path) {
    return path_join(store->arena, store->folder, path);
}

const char *image_path(const ImageStore *store, const char *digest, const char *file) {
    return arena_printf(store->arena, "%s/images/%s%s%s", store->folder,
                        digest + strlen(IMAGE_DIGEST_PREFIX), file[0] ? "/" : "", file);
}

const char *image_work_path(const ImageStore *store) {
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    return arena_printf(store->arena, "%s/work/%d-%lld.%09ld", store->folder, getpid(),
                        (long long)now.tv_sec, now.tv_nsec);
}

bool image_is_pinned(const ConfigImage *image) {
    return image->digest && image_digest_hex(image->digest) && image->ids && image->ids[0] &&
           image->ids[0] != '.' && !strchr(image->ids, '/');
}

static int make_parts(const ImageStore *store, Error *err) {
    static const char parts[][16] = {"blobs", "blobs/sha256", "names", "images", "work"};
    for (size_t i = 0; i < COUNT(parts); i++)
        if (mkdir(image_store_path(store, parts[i]), 0700) < 0 && errno != EEXIST)
            return fail_errno(err, "cannot create %s", image_store_path(store, parts[i]));
    return 0;
}

static int write_format(const ImageStore *store, const char *path, Error *err) {
    const char *text = arena_printf(store->arena, "%d\n", FORMAT_VERSION);
    AUTO_CLOSE int lock = make_parts(store, err) < 0 ? -1 : image_lock_open(store, err);
    if (lock < 0 || image_lock(lock, LOCK_WORKING, NULL, err) < 0)
        return -1;
    return image_write_file(store, path, text, strlen(text), err);
}

static int check_format(const ImageStore *store, bool create, Error *err) {
    const char *path = image_store_path(store, "format");
    AUTO_BUFFER Buffer text = {0};
    if (buffer_read_file(&text, AT_FDCWD, path, 64) < 0)
        return errno == ENOENT && create ? write_format(store, path, err)
                                         : fail_errno(err, "cannot read %s", path);
    long version = strtol(buffer_text(&text), NULL, 10);
    if (version > FORMAT_VERSION)
        return fail(err, ENOTSUP,
                    "the image store %s has format version %ld, and this stockade reads up to %d; "
                    "upgrade stockade",
                    store->folder, version, FORMAT_VERSION);
    if (version < 1)
        return fail(err, EBADMSG, "%s is damaged: it does not hold a version", path);
    return create ? make_parts(store, err) : 0;
}

int image_store_open(Arena *arena, bool create, ImageStore *store, Error *err) {
    const char *state = host_state_folder(arena);
    if (!state)
        return fail(err, ENOTDIR, "there is no home folder to keep images in; set STOCKADE_HOME");
    *store = (ImageStore){arena, path_join(arena, state, STATE_IMAGES)};
    struct stat status;
    if (create && stat(store->folder, &status) < 0) {
        AUTO_CLOSE int made = folder_make(host_path(arena, store->folder).real, 0700);
        if (made < 0)
            return fail_errno(err, "cannot create the image store %s", store->folder);
    }
    if (stat(store->folder, &status) < 0)
        return fail_errno(err, "cannot open the image store %s", store->folder);
    // Images have set-id programs, which must stay out of other users' reach.
    if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)))
        return fail(err, EACCES,
                    "the image store %s must belong to you, and be closed to others (mode 700)",
                    store->folder);
    return check_format(store, create, err);
}

static int hold(const ImageStore *store, const char *digest, int operation, Error *err) {
    const char *path = image_path(store, digest, "");
    for (;;) {
        struct stat held, named;
        AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (folder < 0 || TEMP_FAILURE_RETRY(flock(folder, operation)) < 0 ||
            fstat(folder, &held) < 0 || stat(path, &named) < 0)
            return fail_errno(err, "cannot open the image %s", path);
        // Otherwise it was removed while we waited, and has been pulled again.
        if (held.st_ino == named.st_ino)
            return fd_take(&folder);
    }
}

int image_hold(const ImageStore *store, const char *digest, Error *err) {
    return hold(store, digest, LOCK_SH, err);
}

int image_hold_alone(const ImageStore *store, const char *digest, Error *err) {
    return hold(store, digest, LOCK_EX | LOCK_NB, err);
}

int image_lock_open(const ImageStore *store, Error *err) {
    const char *path = image_store_path(store, "lock");
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return lock < 0 ? fail_errno(err, "cannot open %s", path) : lock;
}

// Byte 0 is the store's. A key's is its FNV-1a hash, which is part of the stored format.
static off_t byte_of(const char *key) {
    uint64_t hash = 0xcbf29ce484222325;
    for (const char *at = key; at && *at; at++)
        hash = (hash ^ (unsigned char)*at) * 0x100000001b3;
    return key ? (off_t)(hash >> 2) + 1 : 0;
}

int image_lock(int lock, ImageLock kind, const char *key, Error *err) {
    struct flock range = {
        .l_type = kind == LOCK_WORKING ? F_RDLCK : F_WRLCK, .l_start = byte_of(key), .l_len = 1};
    bool waits = kind == LOCK_WORKING || kind == LOCK_KEY;
    if (TEMP_FAILURE_RETRY(fcntl(lock, waits ? F_OFD_SETLKW : F_OFD_SETLK, &range)) == 0)
        return 0;
    errno = errno == EACCES ? EAGAIN : errno;
    return fail_errno(err, "cannot lock the image store");
}

int image_write_file(const ImageStore *store, const char *path, const char *data, size_t length,
                     Error *err) {
    const char *fresh = image_work_path(store);
    AUTO_CLOSE int file = open(fresh, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && fd_write_all(file, data, length) == 0 && fsync(file) == 0 &&
        rename(fresh, path) == 0)
        return 0;
    error_set_errno(err, "cannot write %s", path);
    unlink(fresh);
    return -1;
}

int image_write_json(const ImageStore *store, const char *path, json_t *value, Error *err) {
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT);
    json_decref(value);
    if (!text)
        return fail(err, EINVAL, "cannot write %s: a text in it is not UTF-8", path);
    return image_write_file(store, path, text, strlen(text), err);
}

json_t *image_read_json(const char *path, Error *err) {
    AUTO_BUFFER Buffer text = {0};
    if (buffer_read_file(&text, AT_FDCWD, path, MOST_JSON_BYTES) < 0) {
        error_set_errno(err, "cannot read %s", path);
        return NULL;
    }
    json_error_t problem;
    json_t *value = json_loadb(buffer_text(&text), text.length, 0, &problem);
    if (!value)
        error_set(err, EBADMSG, "%s is damaged: %s", path, problem.text);
    return value;
}

const char *image_json_text(Arena *arena, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? arena_strdup(arena, text) : NULL;
}

void image_json_texts(Arena *arena, const json_t *array, Strings *texts) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_is_string(json_array_get(array, i)))
            strings_add(arena, texts, json_string_value(json_array_get(array, i)));
}
