// A named jail's log: two files of bounded size, of which the older is dropped.
#pragma once

#include "jail/named/store.h"

enum { LOG_FILE_SIZE = 1 << 20 };

typedef struct {
    const char *path, *older_path;
    int fd; // opened on first use
    size_t size;
} Log;

Log log_open(const Store *store);
// What a full disk does not take is dropped: the jail goes on.
void log_write(Log *log, const char *data, size_t size);
void log_close(Log *log);

// Passes the log to `take`, piece by piece. With `follow`, goes on until the jail stops.
int log_read(const Store *store, bool follow,
             int (*take)(const Buffer *piece, void *owner, Error *err), void *owner, Error *err)
    MUST_CHECK;
