// Keeps a file tool within the jail's disk limit. No watchdog can see a tool's draft, so the tool
// asks before it writes.
#pragma once

#include "jail/files/target.h"

// Fails with the code ENOSPC if the target is among the jail's own files, and a new file of `bytes`
// with its missing parent folders does not fit. Call it again as the draft grows.
int room_reserve(Tool *tool, const Target *target, uint64_t bytes, Error *err) MUST_CHECK;
// Call it before deleting. Under a quota, a full jail then has room for an overlay's whiteouts.
void room_prepare_to_delete(const Tool *tool);
// Call it when a call is over.
void room_release(Tool *tool);
