#include "cli/review/patch_blob.h"

#include "jail/base/fd.h"
#include "jail/base/utf8.h"
#include "jail/stage/changes.h"
#include "jail/stage/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sha1.h>
#include <sha2.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum {
    PIECE = 65536,
    MAX_TEXT = 16 << 20,  // a larger file goes as binary data
    MAX_BLOB = 512 << 20, // git's own limit
    // A file is sparse if it is larger than MIN_SPARSE, and SPARSE_RATIO times its data.
    MIN_SPARSE = 1 << 20,
    SPARSE_RATIO = 16,
};

int blob_fail_changed(const Blob *blob, Error *err) {
    return fail(err, EAGAIN, "the %s's file changed while it was read", blob->owner);
}

static int fail_to_read(const Blob *blob, Error *err) {
    return fail_errno(err, "cannot read the %s's file", blob->owner);
}

// Uses SEEK_DATA rather than the block count, which is also low on a file system that compresses.
static bool is_sparse(const Blob *blob) {
    if (blob->size <= MIN_SPARSE)
        return false;
    uint64_t data = 0;
    for (off_t end = 0; data < blob->size / SPARSE_RATIO;) {
        off_t start = lseek(blob->fd, end, SEEK_DATA);
        if (start < 0)
            return errno == ENXIO; // only a hole is left
        end = lseek(blob->fd, start, SEEK_HOLE);
        if (end <= start)
            return false;
        data += (uint64_t)(end - start);
    }
    return false;
}

static int read_link(Blob *blob, Error *err) {
    ssize_t length = readlinkat(blob->fd, "", buffer_reserve(&blob->bytes, PATH_MAX), PATH_MAX);
    if (length < 0)
        return fail_to_read(blob, err);
    blob->size = (uint64_t)length;
    buffer_set_length(&blob->bytes, (size_t)length);
    blob->in_memory = true;
    return 0;
}

int blob_open(int root, const char *path, mode_t mode, const char *owner, Blob *blob, Error *err) {
    struct stat status;
    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return 0;
    *blob = (Blob){.mode = mode, .owner = owner};
    blob->fd = stage_open(root, path, S_ISLNK(mode) ? O_PATH | O_NOFOLLOW : O_RDONLY);
    if (blob->fd < 0 || fstat(blob->fd, &status) < 0)
        return fail_to_read(blob, err);
    if ((status.st_mode & S_IFMT) != (mode & S_IFMT))
        return blob_fail_changed(blob, err);
    blob->size = (uint64_t)status.st_size;
    blob->ctime = status.st_ctim;
    if (blob->size > MAX_BLOB)
        blob->unfit = "too large for a patch";
    else if (is_sparse(blob))
        blob->unfit = "a sparse file, too empty for a patch";
    return S_ISLNK(mode) ? read_link(blob, err) : 0;
}

void blob_close(Blob *blob) {
    fd_close(&blob->fd);
    buffer_free(&blob->bytes);
}

// Replaces the contents of `out` with `size` bytes of the file.
static int read_range(const Blob *blob, uint64_t offset, size_t size, Buffer *out, Error *err) {
    buffer_set_length(out, 0);
    while (out->length < size) {
        size_t left = size - out->length;
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(blob->fd, buffer_reserve(out, left), left, (off_t)(offset + out->length)));
        if (got <= 0)
            return got < 0 ? fail_to_read(blob, err) : blob_fail_changed(blob, err);
        buffer_set_length(out, out->length + (size_t)got);
    }
    return 0;
}

int blob_read_piece(const Blob *blob, uint64_t offset, Buffer *piece, Error *err) {
    size_t size = blob->size - offset < PIECE ? blob->size - offset : PIECE;
    if (!blob->in_memory)
        return read_range(blob, offset, size, piece, err);
    buffer_set_length(piece, 0);
    buffer_add(piece, buffer_text(&blob->bytes) + offset, size);
    return 0;
}

int blob_read(Blob *blob, bool keep, bool utf8_only, Error *err) {
    AUTO_BUFFER Buffer piece = {0};
    blob->is_binary = blob->size > MAX_TEXT;
    if (!blob->mode || blob->is_binary)
        return 0;
    if (keep && !blob->in_memory) {
        if (read_range(blob, 0, blob->size, &blob->bytes, err) < 0)
            return -1;
        blob->in_memory = true;
    }
    for (uint64_t offset = 0; offset < blob->size && !blob->is_binary;) {
        if (blob_read_piece(blob, offset, &piece, err) < 0)
            return -1;
        const char *text = buffer_text(&piece);
        bool is_last = offset + piece.length == blob->size;
        size_t length = is_last ? piece.length : utf8_safe_cut(text, piece.length);
        blob->is_binary = memchr(text, '\0', length) || (utf8_only && !utf8_valid(text, length));
        blob->lines += lines_count_newlines(text, length) + (is_last && text[length - 1] != '\n');
        offset += length;
    }
    return 0;
}

int blob_is_equal(const Blob *a, const Blob *b, Error *err) {
    AUTO_BUFFER Buffer of_a = {0};
    AUTO_BUFFER Buffer of_b = {0};
    if (a->size != b->size)
        return 0;
    for (uint64_t offset = 0; offset < a->size; offset += of_a.length) {
        if (blob_read_piece(a, offset, &of_a, err) < 0 ||
            blob_read_piece(b, offset, &of_b, err) < 0)
            return -1;
        if (memcmp(buffer_text(&of_a), buffer_text(&of_b), of_a.length) != 0)
            return 0;
    }
    return 1;
}

typedef struct {
    bool is_sha256;
    SHA1_CTX sha1;
    SHA2_CTX sha256;
} Hash;

static void hash_add(Hash *hash, const char *data, size_t length) {
    if (hash->is_sha256)
        SHA256Update(&hash->sha256, (const uint8_t *)data, length);
    else
        SHA1Update(&hash->sha1, (const uint8_t *)data, length);
}

int blob_id(Blob *blob, bool sha256, char id[BLOB_ID_SIZE], Error *err) {
    Hash hash = {.is_sha256 = sha256};
    AUTO_BUFFER Buffer piece = {0};
    SHA1Init(&hash.sha1);
    SHA256Init(&hash.sha256);
    buffer_printf(&piece, "blob %" PRIu64, blob->size);
    hash_add(&hash, piece.data, piece.length + 1);
    blob->checksum = adler32(0, NULL, 0);
    for (uint64_t offset = 0; offset < blob->size; offset += piece.length) {
        if (blob_read_piece(blob, offset, &piece, err) < 0)
            return -1;
        hash_add(&hash, piece.data, piece.length);
        blob->checksum = adler32_z(blob->checksum, (const Bytef *)piece.data, piece.length);
    }
    if (sha256)
        SHA256End(&hash.sha256, id);
    else
        SHA1End(&hash.sha1, id);
    if (!blob->mode)
        memset(id, '0', strlen(id));
    return 0;
}

int blob_check_unchanged(const Blob *blob, Error *err) {
    struct stat status;
    if (!S_ISREG(blob->mode))
        return 0;
    if (fstat(blob->fd, &status) < 0)
        return fail_to_read(blob, err);
    bool same = (uint64_t)status.st_size == blob->size &&
                status.st_ctim.tv_sec == blob->ctime.tv_sec &&
                status.st_ctim.tv_nsec == blob->ctime.tv_nsec;
    return same ? 0 : blob_fail_changed(blob, err);
}
