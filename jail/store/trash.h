// Folders that are not whole: those being made, before a rename gives them their name, and those
// being deleted. Whoever works on one holds its flock, so one that nobody holds is a leftover.
#pragma once

#include "jail/base/error.h"
#include "jail/base/memory.h"

// A new name for such a folder. It starts with a dot, as that of no jail or snapshot does.
const char *trash_name(Arena *arena);

typedef struct {
    int parent;
    const char *name; // NULL once there is nothing to delete
    int folder;       // locked
} DraftFolder;

#define DRAFT_FOLDER_NONE ((DraftFolder){.parent = -1, .folder = -1})

// Makes an empty one in the folder `parent`.
int draft_folder_make(Arena *arena, const char *parent, DraftFolder *draft, Error *err) MUST_CHECK;
// Deletes what has the draft's name, if anything does.
void draft_folder_close(DraftFolder *draft);
#define AUTO_DRAFT_FOLDER CLEANUP(draft_folder_close)

// Deletes a folder with all that a jail has left in it. One that is not there is no failure.
int trash_delete(int parent, const char *name, Error *err) MUST_CHECK;
// Deletes the leftovers in a folder, as far as it can.
void trash_collect(const char *parent);

// Whether the open file is the one that `path` below `folder` names.
bool fd_is_at(int fd, int folder, const char *path);
