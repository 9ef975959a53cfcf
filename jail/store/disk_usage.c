#include "jail/store/disk_usage.h"

#include <errno.h>
#include <fts.h>
#include <sys/stat.h>

int64_t store_disk_usage(const Store *store) {
    enum { BLOCK_BYTES = 512 };
    FTS *walk = fts_open((char *[]){(char *)store->folder, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_XDEV, NULL);
    if (!walk)
        return -1;
    int64_t bytes = 0;
    for (const FTSENT *entry; (errno = 0, entry = fts_read(walk));) {
        const struct stat *status = entry->fts_statp;
        if (entry->fts_info == FTS_D)
            bytes += status->st_blocks * BLOCK_BYTES;
        // Each hard link counts for its share of the file.
        else if ((entry->fts_info == FTS_F || entry->fts_info == FTS_SL) && status->st_nlink)
            bytes += status->st_blocks * BLOCK_BYTES / (int64_t)status->st_nlink;
    }
    bool failed = errno != 0;
    fts_close(walk);
    return failed ? -1 : bytes;
}
