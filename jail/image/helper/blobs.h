// The folder of blobs. A file is named sha256/HEX only once its content is known to have that
// digest. Until then it is sha256/HEX.partial, and its writer holds a lock on it.
#pragma once

#include "jail/base/buffer.h"
#include "jail/base/error.h"
#include "jail/image/reference.h"

#include <openssl/evp.h>
#include <stdint.h>

typedef struct {
    char text[sizeof IMAGE_DIGEST_PREFIX + IMAGE_HEX_LENGTH];
} Digest;

// What a manifest or an index says of a blob.
typedef struct {
    Digest digest; // always well-formed
    uint64_t size;
} Blob;

EVP_MD_CTX *digest_start(void);
void digest_add(EVP_MD_CTX *hash, const void *data, size_t size);
// Frees `hash`.
Digest digest_finish(EVP_MD_CTX *hash);

Blob blob_of(const Buffer *content);
// Fails with EBADMSG unless the two are the same.
int blob_check(const Blob *expected, const Blob *found, Error *err) MUST_CHECK;

// Opens FOLDER/sha256, making both if needed. The functions below take that descriptor.
int blobs_open(const char *folder, Error *err) MUST_CHECK;
bool blobs_have(int blobs, const Blob *blob);
int blobs_read(int blobs, const Blob *blob, Buffer *content, Error *err) MUST_CHECK;
int blobs_add(int blobs, const Buffer *content, Error *err) MUST_CHECK;
// Removes what killed pulls left, except for the beginnings of the blobs in `keep`.
void blobs_sweep(int blobs, const Blob *keep, size_t count);
// A file without a name, on the same file system.
int blobs_scratch_file(int blobs, Error *err) MUST_CHECK;

// `BlobWriter writer = {0}` is closed.
typedef struct {
    EVP_MD_CTX *hash; // NULL while closed
    int blobs, fd;
    Blob blob;
    uint64_t written; // includes what a killed pull left
    uint64_t flushed;
} BlobWriter;

enum { BLOB_PRESENT, BLOB_OPENED, BLOB_BUSY };

// Returns one of the three above, or -1. BLOB_BUSY means that another pull is writing this blob;
// with `wait`, the call waits for that pull instead.
int blob_writer_open(BlobWriter *writer, int blobs, const Blob *blob, bool wait, Error *err)
    MUST_CHECK;
int blob_writer_restart(BlobWriter *writer, Error *err) MUST_CHECK;
// These two fail with EBADMSG if the content is wrong. The writer then stays open.
int blob_writer_add(BlobWriter *writer, const void *data, size_t size, Error *err) MUST_CHECK;
int blob_writer_commit(BlobWriter *writer, Error *err) MUST_CHECK;
// Removes the file, unless it was committed.
void blob_writer_close(BlobWriter *writer);
#define AUTO_BLOB_WRITER CLEANUP(blob_writer_close)
// How much of a blob another pull has written so far.
uint64_t blobs_partial_size(int blobs, const Blob *blob);
