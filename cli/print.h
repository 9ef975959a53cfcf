// Printing stockade's own messages and results.
#pragma once

#include "cli/json.h"

#include "jail/base/buffer.h"
#include "jail/base/error.h"

// "stockade: TEXT" on stderr, with control characters made harmless: the text may quote the jail.
void print_message(const char *text);
void print_message_to(int fd, const char *text);

// As print_message(), and with `json` also {"error": TEXT} on stdout.
void print_failure(const Error *err, bool json);

// Both write to stdout. print_json() releases `value`.
int print_text(const Buffer *text, Error *err) MUST_CHECK;
int print_json(json_t *value, Error *err) MUST_CHECK;

// Appends `text` for a line that goes to a terminal. The bytes of a control character, of one that
// reorders text, and of invalid UTF-8 become \xNN.
void add_printable(Buffer *out, const char *text);
// The same for a line of a file, in which tabs are kept.
void add_visibly(Buffer *out, const char *text, size_t length);
// Appends `label`, the printable `text` and a newline.
void add_line(Buffer *out, const char *label, const char *text);
