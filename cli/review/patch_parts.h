// What the patch_*.c files share.
#pragma once

#include "cli/review/patch.h"

typedef enum { STYLE_PLAIN, STYLE_HEADER, STYLE_RANGE, STYLE_REMOVED, STYLE_ADDED } Style;

// One side of a file's change.
typedef struct {
    mode_t mode; // 0: there is none
    int fd;      // of a file that is too large to hold
    uint64_t size;
    Buffer bytes;
} Blob;

// Adds `mark` and `text` as a line.
void patch_line(Patch *patch, Style style, const char *mark, const char *text, size_t length);
void patch_printf(Patch *patch, Style style, const char *format, ...) PRINTF(3, 4);

void patch_add_hunks(Patch *patch, const Blob *before, const Blob *after, PatchCounts *counts);

enum { BLOB_ID_SIZE = 41 };
// git's name for a blob.
int blob_id(const Blob *blob, char id[BLOB_ID_SIZE], Error *err) MUST_CHECK;
int patch_add_literal(Patch *patch, const Blob *blob, Error *err) MUST_CHECK;
