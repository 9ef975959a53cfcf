// A progress bar: one line on stderr, which is redrawn in place and erased at the end.
#pragma once

#include <stdint.h>

typedef struct {
    const char *name; // in ASCII
    uint64_t started; // in clock_ms(); 0 until it is drawn
} Progress;

void progress_draw(Progress *progress, uint64_t done, uint64_t total);
void progress_erase(const Progress *progress);
