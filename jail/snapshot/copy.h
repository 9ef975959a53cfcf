// Copying all parts of a jail's folder, or of a snapshot's, with their layers' records kept true.
#pragma once

#include "jail/snapshot/tree_copy.h"
#include "jail/store/record.h"
#include "jail/store/trash.h"

typedef struct {
    int from, to;       // folders
    const char *suffix; // for the name of each part in `to`
    int scratch;        // a draft on the file system of `to`
    bool is_live;       // `from` is a jail's own folder, whose layers the caller has locked
    IdSpan others;      // whose files the copy gives to the caller, except in an image's layer
    CopyTotals totals;  // the result
} PartsCopy;

// The code is EAGAIN if a file changed meanwhile.
int copy_parts(PartsCopy *copy, Error *err) MUST_CHECK;

// What a copy of a jail's present files needs to know and gives back.
typedef struct {
    const Store *store;
    const char *parent; // where the draft is made
    bool stays_in_jail; // so it counts against the jail's disk limit

    int pin;   // see store_pin()
    int image; // see record_hold_image()
    DraftFolder draft;
    Record record;
    CopyTotals totals;
} Capture;

// Holds the jail still, running or stopped, and copies its files to a new draft. If the jail is
// stopped meanwhile, it starts again. Either way the capture needs capture_close().
int capture_jail(Capture *capture, Error *err) MUST_CHECK;
void capture_close(Capture *capture);
#define CAPTURE(...) ((Capture){__VA_ARGS__, .pin = -1, .image = -1, .draft = DRAFT_FOLDER_NONE})

// Writes the file system of `folder` to disk, so that a power cut cannot leave a copy incomplete
// once it has its name.
int copy_flush(int folder, Error *err) MUST_CHECK;
