// Writes blobs, checking each against its digest and size as it streams by.
#include "jail/image/helper/blobs.h"

#include "jail/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define PARTIAL ".partial"

enum { FLUSH_STEP = 8 << 20 };

// OpenSSL fails here only for lack of memory.
static void require(bool ok) {
    if (!ok)
        _exit(EXIT_SETUP_FAILED);
}

EVP_MD_CTX *digest_start(void) {
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    require(hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL));
    return hash;
}

void digest_add(EVP_MD_CTX *hash, const void *data, size_t size) {
    require(EVP_DigestUpdate(hash, data, size));
}

Digest digest_finish(EVP_MD_CTX *hash) {
    unsigned char bytes[IMAGE_HEX_LENGTH / 2];
    require(EVP_DigestFinal_ex(hash, bytes, NULL));
    EVP_MD_CTX_free(hash);
    Digest digest = {IMAGE_DIGEST_PREFIX};
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(digest.text + strlen(IMAGE_DIGEST_PREFIX) + 2 * i, 3, "%02x", bytes[i]);
    return digest;
}

Blob blob_of(const Buffer *content) {
    EVP_MD_CTX *hash = digest_start();
    digest_add(hash, buffer_text(content), content->length);
    return (Blob){digest_finish(hash), content->length};
}

int blob_check(const Blob *expected, const Blob *found, Error *err) {
    if (found->size != expected->size)
        return fail(err, EBADMSG, "%s is damaged: its size is %" PRIu64 " instead of %" PRIu64,
                    expected->digest.text, found->size, expected->size);
    if (strcmp(found->digest.text, expected->digest.text) != 0)
        return fail(err, EBADMSG, "%s is damaged: its content has the digest %s",
                    expected->digest.text, found->digest.text);
    return 0;
}

static const char *final_name(const Blob *blob) {
    return blob->digest.text + strlen(IMAGE_DIGEST_PREFIX);
}

typedef struct {
    char text[IMAGE_HEX_LENGTH + sizeof PARTIAL];
} PartialName;

static PartialName partial_name(const Blob *blob) {
    PartialName name;
    snprintf(name.text, sizeof name.text, "%s" PARTIAL, final_name(blob));
    return name;
}

static int open_made(int dir, const char *path) {
    if (mkdirat(dir, path, 0755) < 0 && errno != EEXIST)
        return -1;
    return openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int blobs_open(const char *folder, Error *err) {
    AUTO_CLOSE int top = open_made(AT_FDCWD, folder);
    int blobs = top < 0 ? -1 : open_made(top, "sha256");
    return blobs < 0 ? fail_errno(err, "cannot open %s/sha256", folder) : blobs;
}

bool blobs_have(int blobs, const Blob *blob) {
    struct stat status;
    return fstatat(blobs, final_name(blob), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode) && (uint64_t)status.st_size == blob->size;
}

uint64_t blobs_partial_size(int blobs, const Blob *blob) {
    struct stat status;
    return fstatat(blobs, partial_name(blob).text, &status, 0) < 0 ? 0 : (uint64_t)status.st_size;
}

int blobs_read(int blobs, const Blob *blob, Buffer *content, Error *err) {
    if (buffer_read_file(content, blobs, final_name(blob), blob->size + 1) < 0)
        return fail_errno(err, "cannot read the stored %s", blob->digest.text);
    Blob found = blob_of(content);
    if (blob_check(blob, &found, err) == 0)
        return 0;
    (void)unlinkat(blobs, final_name(blob), 0);
    return fail_hint(err, "the stored copy was removed, so pull again");
}

int blobs_add(int blobs, const Buffer *content, Error *err) {
    Blob blob = blob_of(content);
    AUTO_BLOB_WRITER BlobWriter writer = {0};
    int state = blob_writer_open(&writer, blobs, &blob, true, err);
    if (state != BLOB_OPENED)
        return state;
    if (blob_writer_restart(&writer, err) < 0 ||
        blob_writer_add(&writer, buffer_text(content), content->length, err) < 0)
        return -1;
    return blob_writer_commit(&writer, err);
}

// Whoever held the lock before may have renamed or removed the file.
static bool still_named(int blobs, const char *name, int fd) {
    struct stat named, opened;
    return fstatat(blobs, name, &named, AT_SYMLINK_NOFOLLOW) == 0 && fstat(fd, &opened) == 0 &&
           named.st_ino == opened.st_ino;
}

void blobs_sweep(int blobs, const Blob *keep, size_t count) {
    AUTO_CLOSEDIR DIR *listing = dir_open(blobs, ".");
    for (struct dirent *entry; listing && (entry = dir_next(listing));) {
        const char *name = entry->d_name, *ending = strrchr(name, '.');
        bool stale = ending && !strcmp(ending, PARTIAL);
        for (size_t i = 0; stale && i < count; i++)
            stale = strcmp(name, partial_name(&keep[i]).text) != 0 || blobs_have(blobs, &keep[i]);
        AUTO_CLOSE int fd = stale ? openat(blobs, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC) : -1;
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && still_named(blobs, name, fd))
            (void)unlinkat(blobs, name, 0);
    }
}

// Not every file system has O_TMPFILE. If a kill leaves the name behind, a sweep removes it.
int blobs_scratch_file(int blobs, Error *err) {
    uint64_t number;
    char name[32];
    if (getrandom(&number, sizeof number, 0) != sizeof number)
        return fail_errno(err, "cannot name a temporary file");
    snprintf(name, sizeof name, "%" PRIx64 PARTIAL, number);
    int fd = openat(blobs, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(err, "cannot make a temporary file in the image store");
    (void)unlinkat(blobs, name, 0);
    return fd;
}

// What a killed pull left is not trusted: it goes through the hash like the bytes that follow it.
static int hash_earlier_bytes(BlobWriter *writer, Error *err) {
    char chunk[1 << 16];
    for (ssize_t size; (size = fd_read(writer->fd, chunk, sizeof chunk));) {
        if (size < 0)
            return fail_errno(err, "cannot read the stored part of %s", writer->blob.digest.text);
        digest_add(writer->hash, chunk, (size_t)size);
        writer->written += (size_t)size;
    }
    return writer->written >= writer->blob.size ? blob_writer_restart(writer, err) : 0;
}

int blob_writer_open(BlobWriter *writer, int blobs, const Blob *blob, bool wait, Error *err) {
    PartialName name = partial_name(blob);
    while (!blobs_have(blobs, blob)) {
        AUTO_CLOSE int fd =
            openat(blobs, name.text, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0644);
        if (fd < 0)
            return fail_errno(err, "cannot store %s", blob->digest.text);
        if (flock(fd, LOCK_EX | (wait ? 0 : LOCK_NB)) < 0)
            return errno == EWOULDBLOCK ? BLOB_BUSY : fail_errno(err, "cannot lock %s", name.text);
        if (!still_named(blobs, name.text, fd))
            continue;
        *writer = (BlobWriter){digest_start(), blobs, fd_take(&fd), *blob, 0, 0};
        if (!blobs_have(blobs, blob))
            return hash_earlier_bytes(writer, err) < 0 ? -1 : BLOB_OPENED;
        blob_writer_close(writer);
    }
    return BLOB_PRESENT;
}

int blob_writer_restart(BlobWriter *writer, Error *err) {
    if (writer->written && ftruncate(writer->fd, 0) < 0)
        return fail_errno(err, "cannot store %s", writer->blob.digest.text);
    EVP_MD_CTX_free(writer->hash);
    writer->hash = digest_start();
    writer->written = writer->flushed = 0;
    return 0;
}

int blob_writer_add(BlobWriter *writer, const void *data, size_t size, Error *err) {
    if (size > writer->blob.size - writer->written)
        return fail(err, EBADMSG, "%s is damaged: it is longer than its size of %" PRIu64,
                    writer->blob.digest.text, writer->blob.size);
    if (fd_write_all(writer->fd, data, size) < 0)
        return fail_errno(err, "cannot store %s", writer->blob.digest.text);
    digest_add(writer->hash, data, size);
    writer->written += size;
    // The disk works during the download, so that the sync at the end is short.
    if (writer->written - writer->flushed >= FLUSH_STEP) {
        (void)sync_file_range(writer->fd, (off_t)writer->flushed, 0, SYNC_FILE_RANGE_WRITE);
        writer->flushed = writer->written;
    }
    return 0;
}

int blob_writer_commit(BlobWriter *writer, Error *err) {
    const Blob *blob = &writer->blob;
    Blob found = {digest_finish(writer->hash), writer->written};
    writer->hash = digest_start();
    if (blob_check(blob, &found, err) < 0)
        return -1;
    // Later pulls trust the name, so the content must be on the disk before it is.
    if (fdatasync(writer->fd) < 0 ||
        renameat(writer->blobs, partial_name(blob).text, writer->blobs, final_name(blob)) < 0)
        return fail_errno(err, "cannot store %s", blob->digest.text);
    fd_close(&writer->fd);
    blob_writer_close(writer);
    return 0;
}

void blob_writer_close(BlobWriter *writer) {
    if (!writer->hash)
        return;
    if (writer->fd >= 0)
        (void)unlinkat(writer->blobs, partial_name(&writer->blob).text, 0);
    fd_close(&writer->fd);
    EVP_MD_CTX_free(writer->hash);
    writer->hash = NULL;
}
