// Shows untrusted text, and a place in it, safely on a terminal.
#pragma once

#include "jail/config/text/text.h"

// Appends `text`, with an escape for each control character and each byte that is not UTF-8.
void show_text(Buffer *out, const char *text, size_t length);

typedef struct {
    char text[200];
} Excerpt;
// As show_text(), but cut short to suit a message.
Excerpt show_excerpt(const char *text, size_t length);

// The number of the line that holds `at`, which points into the source.
size_t show_line_number(const TextSource *source, const char *at);
// Puts the place before the error's text, and the line and a caret after it. If `at` is NULL or
// the source is generated, the place is the name alone.
void show_place(const TextSource *source, const char *at, Error *err);
