// Running the host's git on what a jail wrote. That happens only inside another jail, which has
// no network and can write to nothing of the host's.
//
// There git works in an empty repository of its own, so it reads no config, hook or attribute of
// either side, and only borrows their objects.
#pragma once

#include "jail/base/buffer.h"
#include "jail/stage/layer.h"

typedef struct {
    const Layer *layer;
    const char *path; // of git's folder, relative to the mount
    bool sha256;
    const char *shallow_side; // whose list of shallow commits counts: "host", "layer" or "none"
    Strings borrowed;         // host folders in which the repository's alternates may lie
} GitTool;

typedef struct {
    // For `sh -e`. It finds git's folder on each side at /tmp/host and /tmp/layer, and must first
    // name those whose objects git may use, as in `use host layer`.
    const char *script;
    const char *argument, *second; // its $1 and $2, or NULL
    const Buffer *input;           // its stdin, or NULL
    Buffer *output;                // its stdout is appended, unless this is NULL
    int output_fd;                 // where its stdout goes in that case
} GitCall;

int git_run(const GitTool *tool, const GitCall *call, Error *err) MUST_CHECK;

// Whether the commit `older` is `newer` or one of its ancestors: 1, 0, or -1 with `err`.
int git_is_ancestor(const GitTool *tool, const char *older, const char *newer, Error *err)
    MUST_CHECK;
