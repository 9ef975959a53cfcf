// Finds the lines that match a PCRE2 or literal pattern.
#pragma once

#include "jail/files/tool.h"

typedef struct Matcher Matcher;

// NULL on failure.
Matcher *matcher_new(const char *pattern, bool literal, bool ignore_case, Error *err);
void matcher_free(Matcher **matcher);

// Offsets of a line, without its line end, and of the one after it.
typedef struct {
    size_t start, end, next;
} Line;

// Finds the first matching line from `line->next` on. Returns 1, 0 if there is none, or -1.
int matcher_next(Matcher *matcher, const char *data, size_t length, Line *line, Error *err)
    MUST_CHECK;
