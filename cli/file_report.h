// A file tool's reply, as JSON and as text.
#pragma once

#include "cli/json.h"

#include "jail/wire/channel.h"

// `content` is what a read captured, or NULL.
json_t *file_reply_json(Stockade__Tool tool, const Stockade__FileReply *reply,
                        const Buffer *content);
// What ls, stat, glob and grep print: a line for each result.
void file_reply_lines(Buffer *out, Stockade__Tool tool, const Stockade__FileReply *reply);
// Appends one sentence about the paths that a search skipped, if any.
void file_reply_skips(Buffer *out, const Stockade__FileReply *reply);

// The type that the JSON spells as `name`, or 0.
Stockade__FileType file_type_named(const char *name);
