// The files that hold a jail's events, for their writer and their reader.
#pragma once

#include "jail/store/store.h"

#define EVENTS_FOLDER "events"

// A series is a newer and an older file. When the newer one is full, it replaces the older one.
typedef enum {
    SERIES_COMMANDS,
    SERIES_FILES,
    SERIES_CONNECTS,
    SERIES_REFUSALS,
    SERIES_COUNT,
} EventSeries;

enum {
    EVENT_MAX_LINE = 4096,
    // A file takes no more lines once it has this size, so it stays within 512 KiB.
    EVENT_FILE_FULL = (512 << 10) - EVENT_MAX_LINE,
};

const char *event_file_path(Arena *arena, const Store *store, EventSeries series, bool older);
