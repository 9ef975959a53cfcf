// What the patch_*.c files share.
#pragma once

#include "cli/review/patch.h"
#include "cli/review/patch_blob.h"

typedef enum { STYLE_PLAIN, STYLE_HEADER, STYLE_RANGE, STYLE_REMOVED, STYLE_ADDED } Style;

// Adds `mark` and `text` as a line.
void patch_line(Patch *patch, Style style, const char *mark, const char *text, size_t length);
void patch_printf(Patch *patch, Style style, const char *format, ...) PRINTF(3, 4);

// Both blobs must be in memory.
void patch_add_hunks(Patch *patch, const Blob *before, const Blob *after, PatchCounts *counts);
// Call blob_id() on the blob first.
int patch_add_literal(Patch *patch, const Blob *blob, Error *err) MUST_CHECK;
