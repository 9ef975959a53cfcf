#include "cli/print.h"

#include "jail/base/fd.h"
#include "jail/base/utf8.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

// Control characters steer a terminal, and characters that reorder text could hide a part of it.
static bool is_deceptive(const unsigned char *bytes, size_t size, const char *allowed) {
    if (size == 1)
        return iscntrl(bytes[0]) && !(bytes[0] && strchr(allowed, bytes[0]));
    if (size == 2)
        return bytes[0] == 0xc2 && bytes[1] < 0xa0;
    return size == 3 && bytes[0] == 0xe2 &&
           ((bytes[1] == 0x80 && bytes[2] >= 0xaa && bytes[2] <= 0xae) ||
            (bytes[1] == 0x81 && bytes[2] >= 0xa6 && bytes[2] <= 0xa9));
}

static void add_escaped(Buffer *out, const char *text, size_t length, const char *allowed) {
    for (size_t at = 0; at < length;) {
        size_t size = utf8_sequence(text + at, length - at);
        if (size && !is_deceptive((const unsigned char *)text + at, size, allowed)) {
            buffer_add(out, text + at, size);
            at += size;
        } else {
            buffer_printf(out, "\\x%02x", (unsigned char)text[at++]);
        }
    }
}

void add_visibly(Buffer *out, const char *text, size_t length) {
    add_escaped(out, text, length, "\t");
}

void add_printable(Buffer *out, const char *text) {
    add_escaped(out, text, strlen(text), "");
}

void print_message_to(int fd, const char *text) {
    AUTO_BUFFER Buffer line = {0};
    buffer_add_text(&line, "stockade: ");
    // Only a config error, which ends in a caret, has more than one line.
    size_t length = strlen(text);
    add_escaped(&line, text, length, length && text[length - 1] == '^' ? "\n\t" : "");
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
