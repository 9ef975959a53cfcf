// A jail's snapshots: FOLDER/snapshots/TAG, each with the parts of the jail's folder, its record,
// and a description. A snapshot never changes, and exists exactly if its folder does.
#pragma once

#include "jail/store/record.h"

#define STORE_SNAPSHOTS "snapshots"

enum { SNAPSHOT_FORMAT_VERSION = 1 };

typedef struct {
    const char *tag;
    int64_t created_at;
    uint64_t files, bytes;
    const char *error; // why its description cannot be read, or NULL
} SnapshotInfo;

int snapshot_check_tag(const char *tag, Error *err) MUST_CHECK;
// A store whose folder is `name` among the jail's snapshots, for reading or writing its record.
Store snapshot_store(const Store *store, const char *name);
// The error for a snapshot that does not exist. Returns -1, with the code ENOENT.
int snapshot_fail_missing(const Store *store, const char *tag, Error *err);

int snapshot_write_info(int folder, const SnapshotInfo *info, Error *err) MUST_CHECK;
// The jail's snapshots, the oldest first.
int snapshots_list(const Store *store, SnapshotInfo **items, size_t *count, Error *err) MUST_CHECK;

// Reads a snapshot, and returns its folder with a shared flock, which keeps it from being deleted.
// The record's config uses the jail's store. `image` gets what record_hold_image() returns, because
// the snapshot may lose its tag at any time, and then no longer counts as a user of its image.
int snapshot_open(const Store *store, const char *tag, SnapshotInfo *info, Record *record,
                  int *image, Error *err) MUST_CHECK;
