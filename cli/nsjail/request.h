// What nsjail's flags and config files ask for, together.
#pragma once

#include "cli/nsjail/flags.h"

#include "jail/config/text/text.h"

#include "nsjail.pb-c.h"

#include <errno.h>

typedef struct {
    Arena *arena;
    TextDocument document; // each flag is a text of its own, so that errors name it
    Nsjail__Config *message;
    Strings command;
    // What no config field can say.
    const char *chroot;
    bool root_rw, no_proc, proc_rw;
    Strings warnings;
} Request;

int request_load(Arena *arena, const Flags *flags, Request *request, Error *err) MUST_CHECK;

// Reads a whole number as C spells it: decimal, 0x hexadecimal or 0 octal, without a sign.
bool request_number(const char *text, uint64_t *number);

// Fails with the flag or the place in a file that gave `value`, an address in the message.
#define request_blame(request, value, err) (text_blame(&(request)->document, value, err), -1)
#define request_fail(request, value, err, ...)                                                     \
    (error_set(err, EINVAL, __VA_ARGS__), request_blame(request, value, err))
#define request_warn(request, ...)                                                                 \
    strings_add((request)->arena, &(request)->warnings, arena_printf((request)->arena, __VA_ARGS__))
