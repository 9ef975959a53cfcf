#include "jail/store/events.h"

#include "jail/base/fd.h"
#include "jail/base/loop.h"
#include "jail/store/event_files.h"
#include "jail/store/event_line.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

// Events that a jail can cause at will are rate-limited: a burst, and then one per interval.
enum { BURST = 500, INTERVAL_MS = 1000, RECENT_SUBJECTS = 256 };

typedef struct {
    const char *path, *older_path;
    int fd;
    bool torn;        // the file ends in the middle of a line
    bool aged_out;    // a rotation has deleted events, and no `limit` event says so yet
    uint64_t dropped; // events that are not in the file, and that no `limit` event counts yet
    // Two rate limits, each stored as the time at which its whole burst is available again.
    // Repeated subjects have their own, so that a flood to one host does not hide a first
    // connection to another.
    uint64_t new_ration, repeat_ration;
    uint32_t recent[RECENT_SUBJECTS]; // see subject_hash()
} Series;

struct EventLog {
    Arena arena;
    const char *folder;
    Series series[SERIES_COUNT];
    Buffer line;
};

const char *event_file_path(Arena *arena, const Store *store, EventSeries series, bool older) {
    static const char names[SERIES_COUNT][12] = {"commands", "files", "connects", "refusals"};
    return arena_printf(arena, "%s/" EVENTS_FOLDER "/%s%s", store->folder, names[series],
                        older ? ".1" : "");
}

EventLog *events_open(const Store *store) {
    EventLog *log = xcalloc(1, sizeof *log);
    log->folder = arena_printf(&log->arena, "%s/" EVENTS_FOLDER, store->folder);
    for (EventSeries i = 0; i < SERIES_COUNT; i++)
        log->series[i] = (Series){.path = event_file_path(&log->arena, store, i, false),
                                  .older_path = event_file_path(&log->arena, store, i, true),
                                  .fd = -1};
    return log;
}

static int open_file(const EventLog *log, Series *series) {
    const int flags = O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC;
    fd_close(&series->fd);
    series->fd = open(series->path, flags, 0600);
    if (series->fd < 0 && errno == ENOENT && (mkdir(log->folder, 0700) == 0 || errno == EEXIST))
        series->fd = open(series->path, flags, 0600);
    if (series->fd < 0)
        return -1;
    char last = '\n';
    off_t size = lseek(series->fd, 0, SEEK_END);
    series->torn = size > 0 && pread(series->fd, &last, 1, size - 1) == 1 && last != '\n';
    return 0;
}

// Leaves the series with an open file that has room. Another process may be doing the same.
static int make_room(const EventLog *log, Series *series) {
    struct stat held, named;
    if ((series->fd < 0 && open_file(log, series) < 0) || fstat(series->fd, &held) < 0)
        return -1;
    if (held.st_size < EVENT_FILE_FULL && held.st_nlink)
        return 0;
    if (flock(series->fd, LOCK_EX | LOCK_NB) == 0) {
        bool is_current = stat(series->path, &named) == 0 && named.st_ino == held.st_ino;
        series->aged_out |= is_current && access(series->older_path, F_OK) == 0;
        bool failed = is_current && rename(series->path, series->older_path) < 0;
        flock(series->fd, LOCK_UN);
        if (failed)
            return -1;
    }
    return open_file(log, series);
}

// Writes `event`, or for NULL the count of dropped events.
static bool append(EventLog *log, Series *series, const JailEvent *event) {
    if (make_room(log, series) < 0)
        return false;
    buffer_consume(&log->line, log->line.length);
    if (series->torn)
        buffer_add_byte(&log->line, '\n');
    if (series->aged_out)
        event_line(&log->line, &(JailEvent){.type = EVENT_LIMIT, .limit = "event_history"});
    series->aged_out = false;
    if (event)
        event_line(&log->line, event);
    else
        event_line_dropped(&log->line, series->dropped);
    ssize_t written = write(series->fd, log->line.data, log->line.length);
    if (written > 0)
        series->torn = log->line.data[written - 1] != '\n';
    return written == (ssize_t)log->line.length;
}

static void report_dropped(EventLog *log) {
    for (Series *series = log->series; series < log->series + SERIES_COUNT; series++)
        if (series->dropped && append(log, series, NULL))
            series->dropped = 0;
}

static EventSeries series_of(const JailEvent *event) {
    if (event->type == EVENT_FILE)
        return SERIES_FILES;
    if (event->type == EVENT_CONNECT)
        return SERIES_CONNECTS;
    if (event->type == EVENT_REFUSED || (event->type == EVENT_LIMIT && !event->id))
        return SERIES_REFUSALS;
    return SERIES_COMMANDS;
}

// FNV-1a of what the event is about: a host and port, or a limit.
static uint32_t subject_hash(const JailEvent *event) {
    const char *text = event->type == EVENT_LIMIT ? event->limit : event->host;
    uint32_t hash = 2166136261U ^ event->port;
    for (; text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * 16777619U;
    return hash;
}

static bool take_ration(Series *series, const JailEvent *event) {
    uint32_t hash = subject_hash(event), *recent = &series->recent[hash % RECENT_SUBJECTS];
    uint64_t *full_at = *recent == hash ? &series->repeat_ration : &series->new_ration;
    uint64_t now = clock_ms();
    if (*full_at >= now + (uint64_t)BURST * INTERVAL_MS)
        return false;
    *full_at = (*full_at > now ? *full_at : now) + INTERVAL_MS;
    *recent = hash;
    return true;
}

void events_add(EventLog *log, const JailEvent *event) {
    if (!log)
        return;
    int saved_errno = errno;
    EventSeries which = series_of(event);
    Series *series = &log->series[which];
    if ((which == SERIES_CONNECTS || which == SERIES_REFUSALS) && !take_ration(series, event)) {
        series->dropped++;
        return;
    }
    report_dropped(log);
    if (!append(log, series, event))
        series->dropped++;
    errno = saved_errno;
}

void events_close(EventLog *log) {
    if (!log)
        return;
    report_dropped(log);
    for (EventSeries i = 0; i < SERIES_COUNT; i++)
        fd_close(&log->series[i].fd);
    buffer_free(&log->line);
    arena_free(&log->arena);
    free(log);
}

void events_add_one(const Store *store, const JailEvent *event) {
    EventLog *log = events_open(store);
    events_add(log, event);
    events_close(log);
}
