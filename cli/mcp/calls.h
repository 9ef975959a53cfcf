// The tool calls in progress. Each runs in a worker process, so they overlap, and to cancel one
// is to kill its worker: the jail ends the job of a client that is gone.
#pragma once

#include "cli/mcp/tools.h"

#include "jail/base/loop.h"

typedef struct {
    const McpJail *jail;
    Loop *loop;
    void (*respond)(void *owner, json_t *response); // takes over the response
    void *owner;
    struct Call *first; // the oldest
    size_t count, running, request_bytes;
} Calls;

// Takes over a tools/call request, whose message had `size` bytes.
void calls_add(Calls *calls, json_t *request, size_t size);
// Ends the call with this id, or with NULL all of them, without a response.
void calls_cancel(Calls *calls, const json_t *id);
