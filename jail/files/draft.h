// A file's next content. It has no name until it is complete, and then replaces the file at once.
#pragma once

#include "jail/files/target.h"

typedef struct {
    int fd;
    int folder;    // the one that it is in; -1 if it is elsewhere, so that it has to be copied
    char name[32]; // empty while it has none
} Draft;

#define DRAFT_INIT ((Draft){.fd = -1, .folder = -1})

// Fails unless the target may be written.
int draft_open(const Target *target, Draft *draft, Error *err) MUST_CHECK;
// Appends all of a file. -1 with errno.
int draft_copy(const Draft *draft, int from) MUST_CHECK;
// Puts it in the target's place. If the target was missing and no longer is, the code is EEXIST.
int draft_commit(Draft *draft, const Target *target, Error *err) MUST_CHECK;
void draft_close(Draft *draft);
#define AUTO_DRAFT CLEANUP(draft_close)

// Waits for the turn to change the target, whose parents exist, and brings it up to date. The turn
// lasts until `*lock` is closed. A target that is missing or cannot be read has no lock.
int draft_take_turn(Target *target, int *lock, Error *err) MUST_CHECK;
