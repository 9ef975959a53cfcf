// The difference between two texts, by lines. A line includes its newline, if it has one.
#pragma once

#include "jail/base/memory.h"

#include <stdbool.h>
#include <stdint.h>

// A text under 2 GiB, with one bit for each line.
typedef struct {
    const char *text;
    size_t length; // in bytes
    size_t count;  // of lines
    uint8_t *marks;
    size_t changed; // how many lines are marked
} Lines;

// No line is marked yet. `text` is not copied.
Lines lines_split(Arena *arena, const char *text, size_t length);
// The length of the line that starts at `offset`.
size_t lines_length_at(const Lines *lines, size_t offset);
// Whether the line is marked: removed from the first text, or added in the second. False past the
// last line.
bool lines_is_changed(const Lines *lines, size_t index);
size_t lines_count_newlines(const char *text, size_t length);

// Marks lines so that the unmarked ones of both texts are equal in order. The marks are the fewest
// possible unless that would take long.
void lines_compare(Lines *before, Lines *after);
