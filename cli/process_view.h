// A command in a named jail, as `ps` and `inspect` show it.
#pragma once

#include "cli/json.h"
#include "jail/wire/protocol.h"

json_t *process_json(const Stockade__ProcessInfo *process);
// Appends its command line, with control characters made harmless.
void process_add_command(Buffer *out, const Stockade__ProcessInfo *process);
