// Fast substring search, which tests sixteen positions at a time with vector instructions.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    unsigned char text[32];
    size_t length;      // 0: there is none
    unsigned char fold; // is or-ed into each byte
} Needle;

// Keeps only the start of a long text. With `fold`, ASCII letters match in either case, and a few
// other bytes match each other too.
Needle needle_new(const char *text, size_t length, bool fold);
// The offset of the first match, or `length`. The needle is not empty.
size_t needle_find(const Needle *needle, const char *data, size_t length);
