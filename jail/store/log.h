// A named jail's log: two files of bounded size, of which the older is dropped.
#pragma once

#include "jail/base/buffer.h"
#include "jail/store/store.h"

enum { LOG_FILE_SIZE = 1 << 20 };

typedef struct {
    const char *path, *older_path;
    const char *dropped_path; // a sparse file whose size is the number of files dropped so far
    int fd;                   // opened on first use
    size_t size;
    Buffer unsaved;
    int error; // why `unsaved` is not empty
} Log;

Log log_open(const Store *store);
// Never fails, so that the jail keeps running on a full disk. Unwritten output waits in memory, up
// to the size of both files, and is retried by the next call. `size` may be 0, just to retry.
void log_write(Log *log, const char *data, size_t size);
void log_close(Log *log);

// Passes the log to `take`, piece by piece, with a line of its own wherever a part was dropped.
// With `follow`, goes on until the jail stops.
int log_read(const Store *store, bool follow,
             int (*take)(const Buffer *piece, void *owner, Error *err), void *owner, Error *err)
    MUST_CHECK;
