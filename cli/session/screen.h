// Keeping the caller's terminal sane around a full-screen program that it joins late or leaves
// early.
#pragma once

#include "jail/base/buffer.h"

// Appends replayed output without its terminal queries, such as a request for the cursor position.
// This terminal would answer them again, and the process would get the answers as typed input.
void screen_add_without_queries(Buffer *out, const char *output, size_t length);

// What the output so far has done to the terminal. `ScreenModes modes = {0}` is nothing.
typedef struct {
    bool changed, is_alternate;
} ScreenModes;

void screen_watch(ScreenModes *modes, const char *output, size_t length);
// The text that undoes it; may be empty.
const char *screen_reset_text(const ScreenModes *modes);
