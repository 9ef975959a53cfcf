// Finds the id of a message that cannot be parsed, in one pass and constant memory. A client
// matches an error to its call by the id, and without one it would wait forever.
#pragma once

#include "cli/json.h"

typedef struct {
    size_t values; // about how many it holds
    size_t depth;
    bool in_string, escaped;
    char member[256]; // the outermost object's current one, in braces
    size_t length;    // of that, even if it does not fit
    char id[256];     // the last such member that began with "id"
} Skim;

void skim_add(Skim *skim, const char *data, size_t length);
// A new reference, or NULL if no valid id was seen.
json_t *skim_id(const Skim *skim);
