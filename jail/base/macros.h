// Small language helpers used everywhere.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

// stockade's own exit statuses. Any other status is the command's.
enum {
    EXIT_TIMEOUT = 124,
    EXIT_SETUP_FAILED = 125,
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

// Sets an optional scalar of a protobuf-c message.
#define PROTO_SET(message, field, value) ((message)->has_##field = 1, (message)->field = (value))
