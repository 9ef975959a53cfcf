// Errors as values. Library code fills an Error and returns -1; only cli/ prints.
#pragma once

#include "jail/base/macros.h"

// Plain data, so that it crosses a fork or a socket intact.
typedef struct {
    int code; // an errno value
    char text[2048];
} Error;

void error_set(Error *err, int code, const char *format, ...) PRINTF(3, 4);
void error_set_errno(Error *err, const char *format, ...) PRINTF(2, 3);
void error_prefix(Error *err, const char *format, ...) PRINTF(2, 3);
void error_suffix(Error *err, const char *format, ...) PRINTF(2, 3);

// Each evaluates to -1. They are macros so that the compiler and the analyzer can see that.
#define fail(err, code, ...) (error_set(err, code, __VA_ARGS__), -1)
#define fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__), -1) // "TEXT: strerror(errno)"
#define fail_context(err, ...) (error_prefix(err, __VA_ARGS__), -1)  // "TEXT: earlier text"
#define fail_hint(err, ...) (error_suffix(err, __VA_ARGS__), -1)     // "earlier text; TEXT"
