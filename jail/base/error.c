#include "jail/base/error.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

// A text is put together on the stack, where there is room for two paths and the words around them.
enum { FORMATTED_SIZE = 2 * PATH_MAX + 512, KEPT_HEAD = 700 };

static bool inside_character(const char *at) {
    return ((unsigned char)*at & 0xc0) == 0x80;
}

// A text that is too long is cut in the middle, because its end gives the cause.
static void store(Error *err, const char *text) {
    size_t length = strlen(text);
    if (length < sizeof err->text) {
        memcpy(err->text, text, length + 1);
        return;
    }
    size_t head = KEPT_HEAD, tail = length - (sizeof err->text - KEPT_HEAD - sizeof "...");
    for (int i = 0; i < 3; i++) {
        head -= inside_character(text + head);
        tail += inside_character(text + tail);
    }
    memcpy(mempcpy(mempcpy(err->text, text, head), "...", 3), text + tail, length - tail + 1);
}

// At most one of `before` and `after` has text, and it fits an Error. `separator` is two bytes.
PRINTF(5, 0)
static void compose(Error *err, const char *before, const char *separator, const char *after,
                    const char *format, va_list arguments) {
    char text[FORMATTED_SIZE + sizeof err->text + 2];
    char *end = *before ? stpcpy(stpcpy(text, before), separator) : text;
    *end = '\0';
    (void)vsnprintf(end, FORMATTED_SIZE, format, arguments);
    if (*after)
        stpcpy(stpcpy(end + strlen(end), separator), after);
    store(err, text);
}

#define COMPOSE(err, before, separator, after, format)                                             \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        compose(err, before, separator, after, format, arguments);                                 \
        va_end(arguments);                                                                         \
    } while (0)

void error_set(Error *err, int code, const char *format, ...) {
    COMPOSE(err, "", "", "", format);
    err->code = code;
    err->kind = ERROR_PLAIN;
}

void error_set_errno(Error *err, const char *format, ...) {
    int code = errno;
    COMPOSE(err, "", ": ", strerror(code), format);
    errno = err->code = code;
    err->kind = ERROR_PLAIN;
}

void error_prefix(Error *err, const char *format, ...) {
    COMPOSE(err, "", ": ", err->text, format);
}

void error_suffix(Error *err, const char *format, ...) {
    COMPOSE(err, err->text, "; ", "", format);
}

bool error_is_answer(int code) {
    static const int answers[] = {0,     ENOENT, ENOTDIR, ELOOP, ENAMETOOLONG, EINVAL,
                                  ESRCH, EACCES, EPERM,   EROFS, ENOSYS,       EOPNOTSUPP};
    for (size_t i = 0; i < COUNT(answers); i++)
        if (code == answers[i])
            return true;
    return false;
}

void error_keep_first(Error *first_error, const char *path) {
    if (!first_error->code && !error_is_answer(errno))
        error_set_errno(first_error, "cannot examine %s", path);
}

int error_if_kept(const Error *first_error, Error *err) {
    return first_error->code ? fail(err, first_error->code, "%s", first_error->text) : 0;
}
