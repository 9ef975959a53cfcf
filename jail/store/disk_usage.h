// How much disk space a named jail's own folder takes.
#pragma once

#include "jail/store/store.h"

// Walks the folder, and follows no symlink. What is in a folder that the caller may not read does
// not count. Returns -1 if the walk fails.
int64_t store_disk_usage(const Store *store);
