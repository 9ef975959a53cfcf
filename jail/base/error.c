#include "jail/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// A text that does not fit loses its middle, because the cause stands at its end.
static void compose(Error *err, const char *head, const char *separator, const char *tail) {
    char text[sizeof err->text];
    int tail_length = (int)strnlen(tail, sizeof text / 2);
    int room = (int)sizeof text - tail_length - 8;
    const char *cut = (int)strlen(head) > room ? "..." : "";
    if (snprintf(text, sizeof text, "%.*s%s%s%.*s", room, head, cut, separator, tail_length,
                 tail) >= 0)
        memcpy(err->text, text, strlen(text) + 1);
}

#define FORMAT_INTO(text, format)                                                                  \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        (void)vsnprintf(text, sizeof(text), format, arguments);                                    \
        va_end(arguments);                                                                         \
    } while (0)

void error_set(Error *err, int code, const char *format, ...) {
    char text[sizeof err->text];
    FORMAT_INTO(text, format);
    err->code = code;
    compose(err, text, "", "");
}

void error_set_errno(Error *err, const char *format, ...) {
    int code = errno;
    char text[sizeof err->text];
    FORMAT_INTO(text, format);
    err->code = code;
    compose(err, text, ": ", strerror(code));
    errno = code;
}

void error_prefix(Error *err, const char *format, ...) {
    char text[sizeof err->text];
    FORMAT_INTO(text, format);
    compose(err, text, ": ", err->text);
}

void error_suffix(Error *err, const char *format, ...) {
    char text[sizeof err->text];
    FORMAT_INTO(text, format);
    compose(err, err->text, "; ", text);
}
