// "{key}" in a host path or a jail's name. "{{key}}" is the text "{key}", and braces around
// anything but an identifier are text.
#pragma once

#include "jail/base/error.h"
#include "jail/base/memory.h"
#include "jail/base/string_map.h"

typedef struct {
    StringMap values; // by key; the later wins
    const char *name; // if set, what {name} becomes, unescaped
} Variables;

// Adds a "KEY=VALUE".
int variables_add(Arena *arena, Variables *variables, const char *pair, Error *err) MUST_CHECK;

// A value is escaped with %XX so that it adds no path component and is never "." or "..", and
// different values give different paths.
int template_fill_path(Arena *arena, const char *text, const Variables *variables, char **filled,
                       Error *err) MUST_CHECK;

// Here every byte of a value but letters and digits is escaped, so that values which differ give
// names which differ, also under two templates such as "{a}_{b}" and "{a}_{b}_{c}".
int template_fill_name(Arena *arena, const char *text, const Variables *variables, char **filled,
                       Error *err) MUST_CHECK;

// Escapes `text` as a template that expands to exactly `text`.
char *template_quote(Arena *arena, const char *text);
