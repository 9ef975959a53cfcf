// A sorted map of strings: refs to their values, or paths to their index entries.
#pragma once

#include "jail/base/memory.h"

typedef struct {
    const char *name, *value;
} Row;

// `Table table = {0}` is empty.
typedef struct {
    Row *rows;
    size_t count;
} Table;

// Copies neither text. Call table_sort() before any look-up.
void table_add(Arena *arena, Table *table, const char *name, const char *value);
// Sorts by name, and keeps only one row for each name.
void table_sort(Table *table);
// The value, or NULL.
const char *table_get(const Table *table, const char *name);
// Whether a name is a folder above `name`, or lies below it. git cannot have both as refs.
bool table_blocks(const Table *table, const char *name);
// Adds the names of `from`, without values.
void table_add_names(Arena *arena, Table *table, const Table *from);

// Either may be NULL.
bool same_text(const char *left, const char *right);
