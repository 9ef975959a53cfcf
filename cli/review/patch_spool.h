// Output that is made first and printed later. A large one moves to a temporary file as it grows.
// If that file cannot be made or its disk fills up, the rest stays in memory, so adding never
// fails.
#pragma once

#include "cli/json.h"

#include "jail/base/buffer.h"

#include <stdio.h>

// `Spool spool = {0}` is empty and ready.
typedef struct {
    FILE *file;
    uint64_t in_file; // how many bytes
    bool file_failed;
    Buffer tail; // what follows them; append here, and then call spool_spill()
} Spool;

// Moves the tail to the file if it has grown large.
void spool_spill(Spool *spool);
// Appends `value` and releases it. `flags` are jansson's.
void spool_add_json(Spool *spool, json_t *value, size_t flags);

uint64_t spool_length(const Spool *spool);
// Takes back all that was added since the spool had this length.
void spool_truncate(Spool *spool, uint64_t length);

// Both write to stdout; the second as the inside of a JSON string.
int spool_print(const Spool *spool, Error *err) MUST_CHECK;
int spool_print_escaped(const Spool *spool, Error *err) MUST_CHECK;

void spool_free(Spool *spool);
