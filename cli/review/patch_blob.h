// Reading one side of a changed file or symlink. Its owner may be writing to it meanwhile.
#pragma once

#include "jail/base/buffer.h"
#include "jail/base/error.h"

#include <stdint.h>
#include <sys/stat.h>

typedef struct {
    mode_t mode;       // 0: this side has no file or symlink
    const char *owner; // "host" or "jail", for messages
    int fd;
    uint64_t size;
    struct timespec ctime; // when it was opened
    const char *unfit;     // why it cannot go in a patch, or NULL
    // From blob_read():
    bool is_binary;
    size_t lines; // unless it is binary
    bool in_memory;
    Buffer bytes;
    // From blob_id():
    unsigned long checksum; // Adler-32, as deflate computes it
} Blob;

#define BLOB_NONE ((Blob){.fd = -1})

// Leaves `blob` as it is unless `mode`, which the scan saw, is that of a file or a symlink.
int blob_open(int root, const char *path, mode_t mode, const char *owner, Blob *blob, Error *err)
    MUST_CHECK;
void blob_close(Blob *blob);

// Tells text from binary data, and counts the lines. With `keep`, text is then in memory. With
// `utf8_only`, other text counts as binary.
int blob_read(Blob *blob, bool keep, bool utf8_only, Error *err) MUST_CHECK;
// Puts the piece at `offset` into `piece`; it is empty at the end.
int blob_read_piece(const Blob *blob, uint64_t offset, Buffer *piece, Error *err) MUST_CHECK;
// Returns 1 if the contents are equal, or 0.
int blob_is_equal(const Blob *a, const Blob *b, Error *err) MUST_CHECK;

enum { BLOB_ID_SIZE = 65 };
// git's name for the contents.
int blob_id(Blob *blob, bool sha256, char id[BLOB_ID_SIZE], Error *err) MUST_CHECK;

// Fails if the file has changed since it was opened.
int blob_check_unchanged(const Blob *blob, Error *err) MUST_CHECK;
int blob_fail_changed(const Blob *blob, Error *err) MUST_CHECK;
