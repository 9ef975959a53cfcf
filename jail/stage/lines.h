// The difference between two texts, by lines.
#pragma once

#include "jail/base/memory.h"

typedef struct {
    const char *start;
    size_t length; // with its newline, if it has one
    bool changed;  // removed from the first text, or added in the second
} Line;

typedef struct {
    Line *items;
    size_t count;
} Lines;

Lines lines_split(Arena *arena, const char *text, size_t length);

// Marks lines so that the unmarked ones of both texts are equal in order. The marks are the fewest
// possible unless that would take long.
void lines_compare(Lines *before, Lines *after);
