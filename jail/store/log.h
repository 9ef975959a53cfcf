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
// The jail goes on when the disk is full. What that does not take waits in memory, as much as the
// files would keep, for a later call; `size` may be 0.
void log_write(Log *log, const char *data, size_t size);
void log_close(Log *log);

// Passes the log to `take`, piece by piece, with a line of its own wherever a part was dropped.
// With `follow`, goes on until the jail stops.
int log_read(const Store *store, bool follow,
             int (*take)(const Buffer *piece, void *owner, Error *err), void *owner, Error *err)
    MUST_CHECK;
