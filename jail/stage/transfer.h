// Copies or removes one path so that one tree matches another. No symlink is followed on either
// side.
#pragma once

#include "jail/stage/changes.h"

typedef struct {
    int from, to;
    // Writing to the host: each step first checks that the path is still as it was scanned, and
    // fails with EEXIST if not.
    bool to_host;
    int journal; // see journal.h; or -1
} Transfer;

// Both return -1 with errno. `old` is what `to` has at the change's path.
int transfer_remove(const Transfer *transfer, const Change *change, const Node *old) MUST_CHECK;
// Atomic. Makes a file, folder or symlink, without setuid or setgid bits. `*made` is the result.
int transfer_put(const Transfer *transfer, const Change *change, const Node *wanted,
                 const Node *old, Node *made) MUST_CHECK;

// Clears away the draft in a folder, if there is one. Keeps errno.
void transfer_remove_draft(int parent);
