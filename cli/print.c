#include "cli/print.h"

#include "jail/base/fd.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

static void add_escaped(Buffer *out, const char *text, const char *allowed) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (iscntrl(*at) && !strchr(allowed, *at))
            buffer_printf(out, "\\x%02x", *at);
        else
            buffer_add_byte(out, (char)*at);
    }
}

void add_printable(Buffer *out, const char *text) {
    add_escaped(out, text, "");
}

void print_message_to(int fd, const char *text) {
    AUTO_BUFFER Buffer line = {0};
    buffer_add_text(&line, "stockade: ");
    // Only a config error, which ends in a caret, has more than one line.
    size_t length = strlen(text);
    add_escaped(&line, text, length && text[length - 1] == '^' ? "\n\t" : "");
    buffer_add_byte(&line, '\n');
    (void)!fd_write_all(fd, line.data, line.length);
}

void print_message(const char *text) {
    print_message_to(STDERR_FILENO, text);
}

int print_text(const Buffer *text, Error *err) {
    return fd_write_all(STDOUT_FILENO, text->data, text->length) < 0
               ? fail_errno(err, "cannot write to stdout")
               : 0;
}

int print_json(json_t *value, Error *err) {
    return json_write_line(STDOUT_FILENO, value) < 0 ? fail_errno(err, "cannot write to stdout")
                                                     : 0;
}

void print_failure(const Error *err, bool json) {
    print_message(err->text);
    if (json)
        (void)!json_write_line(
            STDOUT_FILENO,
            json_with_error_code(json_pack("{so}", "error", json_text(err->text)), err->kind));
}

void add_line(Buffer *out, const char *label, const char *text) {
    buffer_add_text(out, label);
    add_printable(out, text);
    buffer_add_byte(out, '\n');
}
