// How much of the disk a named jail's own folder takes, and whether more fits in its limit.
#pragma once

#include "jail/store/store.h"

// All of the folder, with the log and the events. Returns -1 if it cannot be measured.
// `counted` gets the part that counts against a disk limit, or then 0.
int64_t store_disk_usage(const Store *store, uint64_t *counted);

// What the jail's present files count for against a disk limit, and so what a snapshot would add.
// It also takes a snapshot_store().
int store_measure_parts(const Store *store, uint64_t *bytes, Error *err) MUST_CHECK;

// Fails with the code ENOSPC unless the jail's files and `more` bytes fit in `limit`, which is its
// config's `disk`. With no limit (0) it does nothing. Otherwise it walks the jail's folder, perhaps
// in a child. file_disk_bytes() says what a new file counts for.
int store_check_room(const Store *store, uint64_t limit, uint64_t more, Error *err) MUST_CHECK;
