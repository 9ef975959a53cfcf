// Sizes and durations as people write them.
#pragma once

#include "jail/base/error.h"

#include <stdint.h>

// What "unlimited" parses to. It equals RLIM_INFINITY; every other value is below 2^63.
#define UNITS_UNLIMITED UINT64_MAX

// "512M", "512 MiB", "1.5g", "4096". Every unit is a power of 1024. Rounds up to a byte.
int units_parse_size(const char *text, uint64_t *bytes, Error *err) MUST_CHECK;
// "90s", "1h30m", "1.5 min", "250ms". A bare number is seconds. Rounds up to a microsecond.
int units_parse_duration(const char *text, uint64_t *microseconds, Error *err) MUST_CHECK;

typedef struct {
    char text[48];
} UnitsText;

// A short exact spelling, which parses back to the same value: "512M", "1h30m".
UnitsText units_size_text(uint64_t bytes);
UnitsText units_duration_text(uint64_t microseconds);

// A duration in milliseconds, rounded up, where 0 and "unlimited" both mean none and give 0.
int units_parse_timeout(const char *text, uint64_t *milliseconds, Error *err) MUST_CHECK;
