// Errors as values. Library code fills an Error and returns -1; only cli/ prints.
#pragma once

#include "jail/base/macros.h"

#include <stdbool.h>

// The failures that a caller of the program can tell apart without reading the text.
typedef enum {
    ERROR_PLAIN,
    ERROR_JAIL_NOT_FOUND,
    ERROR_CONFIG_DIFFERS,
    ERROR_RESTART_NEEDED, // the jail's supervisor is too old for the request
    ERROR_PAUSED,
    ERROR_NOT_RUNNING,
    ERROR_NO_SUCH_PROCESS,
    ERROR_UNRESPONSIVE,
    ERROR_OUTDATED, // the host has replaced a path that a permission rule covers
} ErrorKind;

// Plain data, so that it crosses a fork or a socket intact.
typedef struct {
    int code;       // an errno value
    ErrorKind kind; // setting a new text makes it ERROR_PLAIN
    char text[2048];
} Error;

void error_set(Error *err, int code, const char *format, ...) PRINTF(3, 4);
void error_set_errno(Error *err, const char *format, ...) PRINTF(2, 3);
void error_prefix(Error *err, const char *format, ...) PRINTF(2, 3);
void error_suffix(Error *err, const char *format, ...) PRINTF(2, 3);

// Whether a failed look-up has still answered: the thing is absent, of another kind, or closed to
// this user. A lack of memory or descriptors, or an I/O error, tells nothing, and must never pass
// for "absent".
bool error_is_answer(int code);
// For code that carries on: call it after a failed look-up. It keeps in `first_error`, whose code
// starts as 0, the first failure that was no answer, and leaves errno as it is.
void error_keep_first(Error *first_error, const char *path);
int error_if_kept(const Error *first_error, Error *err) MUST_CHECK;

// Each evaluates to -1. They are macros so that the compiler and the analyzer can see that.
#define fail(err, code, ...) (error_set(err, code, __VA_ARGS__), -1)
#define fail_as(err, error_kind, code, ...)                                                        \
    (error_set(err, code, __VA_ARGS__), (err)->kind = (error_kind), -1)
#define fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__), -1) // "TEXT: strerror(errno)"
#define fail_context(err, ...) (error_prefix(err, __VA_ARGS__), -1)  // "TEXT: earlier text"
#define fail_hint(err, ...) (error_suffix(err, __VA_ARGS__), -1)     // "earlier text; TEXT"
