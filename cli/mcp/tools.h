// Carries out one tool call, in a process of its own.
#pragma once

#include "cli/json.h"

#include "jail/client/start.h"

// The jail that the server's calls go to.
typedef struct {
    Store store;
    OpenOptions open_options;
    pid_t owner; // the server, if the jail lasts only as long as it does
} McpJail;

// Writes the text for the model to stdout, and returns whether the call succeeded. `arguments`
// have passed schema_check().
bool tools_call(const McpJail *jail, const char *name, const json_t *arguments);
