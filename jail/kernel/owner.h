// Work on the host with files that belong to a jail's range of ids, which the caller alone could
// neither read nor remove.
#pragma once

#include "jail/plan/identity.h"

typedef int OwnerWork(void *argument, Error *err);

// Runs `work`, waits for it, and returns its result and error.
//
// With a range, it runs in a forked child that dies with the caller. The child sees the host's
// files with the jail's ids, and is the jail's root: what it creates belongs to 0:0, and a program
// that it executes keeps its power. That power covers the range's files and the caller's, so
// untrusted input needs confinement of its own, and must not choose an id above 65535.
//
// With one id, `work` is simply called, as the caller.
int owner_run(const Identity *ids, OwnerWork *work, void *argument, Error *err) MUST_CHECK;

// The same, and the caller sees what `work` wrote to the `size` bytes at `argument`.
int owner_run_with_result(const Identity *ids, OwnerWork *work, void *argument, size_t size,
                          Error *err) MUST_CHECK;
// As that, but with one id too it runs in a child, for which the modes of the caller's files do not
// count.
int owner_run_ignoring_modes(const Identity *ids, OwnerWork *work, void *argument, size_t size,
                             Error *err) MUST_CHECK;

// Opens a range's files for a caller that has to do the work itself. Its child, with the power of
// owner_run(), starts with the first file.
typedef struct {
    const Identity *ids;
    pid_t child; // 0 until it is needed
    int link;
} OwnerOpener;

// As open(), but no symlink is followed. If the child is at fault, and not the file, `err` says why
// and errno is EIO; otherwise `err` is left alone.
int owner_open(OwnerOpener *opener, const char *path, int flags, Error *err) MUST_CHECK;
void owner_opener_close(OwnerOpener *opener);
