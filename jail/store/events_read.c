#include "jail/store/events_read.h"

#include "jail/base/buffer.h"
#include "jail/base/fd.h"
#include "jail/store/event_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Following polls instead of using inotify, because the jail can use up the user's few inotify
// instances.
enum { FOLLOW_PAUSE_US = 100000, MOST_READ = 4 * EVENT_FILE_FULL };

typedef struct {
    const char *path, *older_path;
    int current; // the file that was read last
    Buffer text;
    size_t taken; // the start of the next line in `text`
} Reader;

static ino_t inode_of(int fd) {
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 ? status.st_ino : 0;
}

static int read_rest(Reader *reader, Error *err) {
    if (reader->current >= 0 && buffer_read_fd(&reader->text, reader->current, MOST_READ) < 0)
        return fail_errno(err, "cannot read %s", reader->path);
    return 0;
}

// Reads everything written since the last call. The newer file is opened first, so that a rotation
// in between makes us open the same file twice, and never read the files out of order.
static int catch_up(Reader *reader, Error *err) {
    buffer_consume(&reader->text, reader->taken);
    reader->taken = 0;
    AUTO_CLOSE int newer = open(reader->path, O_RDONLY | O_CLOEXEC);
    if (newer < 0 && errno != ENOENT)
        return fail_errno(err, "cannot open %s", reader->path);
    AUTO_CLOSE int older = open(reader->older_path, O_RDONLY | O_CLOEXEC);
    if (older < 0 && errno != ENOENT)
        return fail_errno(err, "cannot open %s", reader->older_path);
    if (read_rest(reader, err) < 0)
        return -1;
    if (newer >= 0 && inode_of(newer) == inode_of(reader->current))
        return 0;
    int *files[] = {&older, &newer};
    for (size_t i = 0; i < COUNT(files); i++) {
        if (*files[i] < 0 || inode_of(*files[i]) == inode_of(reader->current))
            continue;
        fd_close(&reader->current);
        reader->current = fd_take(files[i]);
        if (reader->text.length && reader->text.data[reader->text.length - 1] != '\n')
            buffer_add_byte(&reader->text, '\n');
        if (read_rest(reader, err) < 0)
            return -1;
    }
    return 0;
}

static const char *next_line(const Reader *reader) {
    return buffer_text(&reader->text) + reader->taken;
}

// NULL unless a whole line is left.
static const char *line_end(const Reader *reader) {
    return memchr(next_line(reader), '\n', reader->text.length - reader->taken);
}

// Every line starts with its time, in a form that sorts as text.
static Reader *earliest(Reader *readers) {
    const size_t time_end = strlen("{\"time\":\"2026-01-01T00:00:00.000000");
    Reader *best = NULL;
    for (Reader *reader = readers; reader < readers + SERIES_COUNT; reader++)
        if (line_end(reader) &&
            (!best || strncmp(next_line(reader), next_line(best), time_end) < 0))
            best = reader;
    return best;
}

int events_read(const Store *store, bool follow,
                int (*take)(const char *line, size_t length, void *owner, Error *err), void *owner,
                Error *err) {
    Reader readers[SERIES_COUNT];
    for (EventSeries i = 0; i < SERIES_COUNT; i++)
        readers[i] = (Reader){.path = event_file_path(store->arena, store, i, false),
                              .older_path = event_file_path(store->arena, store, i, true),
                              .current = -1};
    int status = 0;
    for (bool more = true; status == 0 && more;) {
        more = follow && store_is_locked(store);
        for (EventSeries i = 0; i < SERIES_COUNT && status == 0; i++)
            status = catch_up(&readers[i], err);
        for (Reader *reader; status == 0 && (reader = earliest(readers));) {
            size_t length = (size_t)(line_end(reader) - next_line(reader));
            status = take(next_line(reader), length, owner, err);
            reader->taken += length + 1;
        }
        if (more && status == 0)
            usleep(FOLLOW_PAUSE_US);
    }
    for (EventSeries i = 0; i < SERIES_COUNT; i++) {
        fd_close(&readers[i].current);
        buffer_free(&readers[i].text);
    }
    return status;
}
