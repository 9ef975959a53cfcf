// Keeping the caller's terminal sane around a full-screen program that it joins late or leaves
// early.
#pragma once

#include "jail/base/buffer.h"

// Appends old output without the questions that it asked of a terminal. This terminal would answer
// them again, and the answers would reach the process as if they were typed.
void screen_add_without_queries(Buffer *out, const char *output, size_t length);

// What the output so far has done to the terminal. `ScreenModes modes = {0}` is nothing.
typedef struct {
    bool changed, is_alternate;
} ScreenModes;

void screen_watch(ScreenModes *modes, const char *output, size_t length);
// The text that undoes it; may be empty.
const char *screen_reset_text(const ScreenModes *modes);
