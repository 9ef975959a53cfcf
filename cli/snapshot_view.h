// What is printed of snapshots: by `inspect`, and by the verbs that copy a jail's files.
#pragma once

#include "cli/json.h"
#include "cli/options.h"

#include "jail/snapshot/snapshot.h"

// null if they cannot be listed.
json_t *snapshots_json(const Store *store);
// Appends a line for each.
void snapshots_describe(Buffer *out, const Store *store);

// Reports a snapshot, restore or fork that has given the jail `store` those files. Returns as a
// Verb's `run` does.
int copied_report(const Arguments *arguments, const Store *store, const Copied *copied,
                  bool is_fork, Error *err) MUST_CHECK;
