#include "jail/store/tally.h"

#include "jail/store/event_files.h"

#include <errno.h>
#include <string.h>

void tally_begin(Tally *tally, const char *folder) {
    *tally = (Tally){0};
    if (tree_walk_open(&tally->walk, folder) < 0)
        tally->error = errno;
}

// Every file is remembered, not only hard links, because one that is renamed can be met twice. A
// further name counts as an empty file does, so that a disk limit also bounds the time of a walk.
static void count_entry(Tally *tally) {
    const struct statx *status = &tally->walk.status;
    uint64_t bytes = file_disk_bytes(status);
    if (tally->walk.depth == 1)
        tally->in_bookkeeping =
            !S_ISDIR(status->stx_mode) || strcmp(tally->walk.name, EVENTS_FOLDER) == 0;
    if (!inode_map_add(&tally->seen, file_device(status), status->stx_ino, bytes)) {
        bytes = tally->walk.enters ? 0 : LEAST_FILE_BYTES;
        tally->walk.enters = false;
    }
    if (tally->in_bookkeeping)
        tally->bookkeeping_bytes += bytes;
    else
        tally->bytes += bytes;
}

bool tally_step(Tally *tally, size_t entries) {
    for (; entries; entries--) {
        int found = tree_walk_next(&tally->walk);
        if (!found)
            return false;
        if (found > 0)
            count_entry(tally);
        else if (!tally->error)
            tally->error = errno;
    }
    return true;
}

void tally_free(Tally *tally) {
    tree_walk_close(&tally->walk);
    inode_map_free(&tally->seen);
}
