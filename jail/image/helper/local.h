// The files of an image on this machine, by name: in a folder, or in a tar archive.
#pragma once

#include "jail/base/string_map.h"
#include "jail/image/helper/source.h"

typedef struct {
    Source source; // only `close` is set
    const Pull *pull;
    int fd;            // the folder or the archive
    int copy;          // the content of an archive that cannot be read in place, or -1
    int last_opened;   // the file that local_find() last found in a folder, or -1
    StringMap members; // of an archive
} Local;

// A file's content: part of what `fd` holds. It is valid until the next local_find().
typedef struct {
    int fd;
    uint64_t offset, size;
} Extent;

// `local->source.close` must be called even if this fails.
int local_open(Local *local, const Pull *pull, Error *err) MUST_CHECK;
int local_find(Local *local, const char *name, Extent *extent, Error *err) MUST_CHECK;
// Appends a file of at most MANIFEST_MAX_SIZE bytes.
int local_read(Local *local, const char *name, Buffer *text, Error *err) MUST_CHECK;
// Copies a file to the folder of blobs, unless `blob` is there already.
int local_store(Local *local, const char *name, const Blob *blob, Error *err) MUST_CHECK;

// Reads the next bytes, and moves `extent` past them. Returns 0 at its end, or -1 with errno.
ssize_t extent_read(Extent *extent, void *data, size_t size) MUST_CHECK;

// A reader that undoes any usual compression. It has no format and no input yet.
struct archive *decompressor_new(void);
void decompressor_free(struct archive **reader);
#define AUTO_DECOMPRESSOR CLEANUP(decompressor_free)
const char *decompressor_error(struct archive *reader);
