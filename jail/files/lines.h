// Counting and skipping lines.
#pragma once

#include <stddef.h>
#include <stdint.h>

// How many line ends there are.
size_t lines_count(const char *data, size_t length);
// The offset after `*count` line ends, or `length` if there are fewer. Takes those that it passed
// off `*count`.
size_t lines_skip(const char *data, size_t length, uint64_t *count);
