// Variables from the command line and from files.
#pragma once

#include "jail/base/error.h"
#include "jail/base/memory.h"
#include "jail/base/string_map.h"

typedef struct {
    Arena *arena;
    Strings pairs;    // KEY=VALUE, in the order given
    StringMap caller; // the caller's environment, indexed when a bare KEY first needs it
} EnvList;

// Adds KEY=VALUE, or for a bare KEY the caller's value if it has one.
int env_add(EnvList *env, const char *entry, Error *err) MUST_CHECK;

// Adds a file's entries. As in a .env file, each is a line, perhaps after "export", and blank lines
// and those that start with # are skipped. A value loses its quotes, and the blanks and comment
// after it; nothing else in it is interpreted. A file with a NUL is instead a list of exact entries
// that each end in NUL, as `env -0` writes it, so that a value can hold anything.
int env_add_file(EnvList *env, const char *path, Error *err) MUST_CHECK;
