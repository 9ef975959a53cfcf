#include "jail/files/replace.h"

#include "jail/base/utf8.h"

#include <stdint.h>
#include <string.h>

typedef enum { ENDS_AS_GIVEN, ENDS_CRLF, ENDS_LF } Ends;
typedef enum { PLAIN, UTF16_LE, UTF16_BE } Encoding;

static Encoding encoding_of(Bytes file) {
    if (file.length < 2 || file.length % 2)
        return PLAIN;
    if (memcmp(file.data, "\xff\xfe", 2) == 0)
        return UTF16_LE;
    return memcmp(file.data, "\xfe\xff", 2) == 0 ? UTF16_BE : PLAIN;
}

static void add_unit(Buffer *out, Encoding encoding, uint32_t unit) {
    char bytes[2] = {(char)unit, (char)(unit >> 8)};
    buffer_add_byte(out, bytes[encoding == UTF16_BE]);
    if (encoding != PLAIN)
        buffer_add_byte(out, bytes[encoding == UTF16_LE]);
}

static void add_character(Buffer *out, Encoding encoding, uint32_t character) {
    if (character > 0xffff) {
        add_unit(out, encoding, 0xd800 | (character - 0x10000) >> 10);
        character = 0xdc00 | (character & 0x3ff);
    }
    add_unit(out, encoding, character);
}

static Bytes convert(Buffer *out, Bytes text, Ends ends, Encoding encoding) {
    if (ends == ENDS_AS_GIVEN && encoding == PLAIN)
        return text;
    for (size_t at = 0, length; at < text.length; at += length) {
        const char *next = text.data + at;
        length = encoding == PLAIN ? 1 : utf8_sequence(next, text.length - at);
        length += !length;
        if (ends != ENDS_AS_GIVEN && *next == '\r' && at + 1 < text.length && next[1] == '\n')
            continue;
        if (ends == ENDS_CRLF && *next == '\n')
            add_unit(out, encoding, '\r');
        add_character(out, encoding, utf8_value(next, length));
    }
    return (Bytes){buffer_text(out), out->length};
}

// The offset of the first `text` from `from` on that starts at a character, or the file's length.
static size_t find(Bytes file, size_t from, Bytes text, Encoding encoding) {
    while (from < file.length) {
        const char *found = memmem(file.data + from, file.length - from, text.data, text.length);
        from = found ? (size_t)(found - file.data) : file.length;
        if (encoding == PLAIN || from % 2 == 0)
            return from;
        from++;
    }
    return file.length;
}

static size_t count(Bytes file, Bytes text, Encoding encoding) {
    size_t found = 0;
    for (size_t at = 0; (at = find(file, at, text, encoding)) < file.length; at += text.length)
        found++;
    return found;
}

static size_t count_ends(Bytes file, Ends ends, Encoding encoding) {
    AUTO_BUFFER Buffer end = {0};
    return count(file, convert(&end, (Bytes){"\n", 1}, ends, encoding), encoding);
}

typedef struct {
    Bytes file, old, new;
    Encoding encoding;
    bool all;
    size_t limit;
} Edit;

static long replace_with_ends(const Edit *edit, Ends ends, Buffer *out) {
    AUTO_BUFFER Buffer old_text = {0};
    AUTO_BUFFER Buffer new_text = {0};
    Bytes file = edit->file, old = convert(&old_text, edit->old, ends, edit->encoding);
    size_t found = count(file, old, edit->encoding);
    // Overlapping matches count as ambiguous too: "aa" is in "aaa" twice.
    if (found == 1 && !edit->all)
        found +=
            find(file, find(file, 0, old, edit->encoding) + 1, old, edit->encoding) < file.length;
    if (!found || (found > 1 && !edit->all))
        return (long)found;
    Bytes new = convert(&new_text, edit->new, ends, edit->encoding);
    if (file.length - found * old.length + found * new.length > edit->limit)
        return -1;
    size_t done = 0;
    for (size_t at; (at = find(file, done, old, edit->encoding)) < file.length;) {
        buffer_add(out, file.data + done, at - done);
        buffer_add(out, new.data, new.length);
        done = at + old.length;
    }
    buffer_add(out, file.data + done, file.length - done);
    return (long)found;
}

long replace_text(Bytes file, Bytes old, Bytes new, bool all, size_t limit, Buffer *out) {
    Edit edit = {file, old, new, encoding_of(file), all, limit};
    size_t crlf = count_ends(file, ENDS_CRLF, edit.encoding);
    // If every line ends in CRLF, convert the texts to CRLF first. A bare LF would otherwise match
    // half a line end, or leave the file with mixed line ends.
    bool converts_first = crlf && crlf == count_ends(file, ENDS_LF, edit.encoding) &&
                          !memchr(old.data, '\r', old.length);
    long found = 0;
    for (Ends ends = converts_first ? ENDS_CRLF : ENDS_AS_GIVEN; !found && ends <= ENDS_LF; ends++)
        found = replace_with_ends(&edit, ends, out);
    return found;
}
