#include "jail/config/text/show.h"

#include "jail/base/utf8.h"

#include <stdio.h>
#include <string.h>

// In bytes. Together they fit Error.text.
enum { NAME_ROOM = 400, MESSAGE_ROOM = 1200, BEFORE_CARET_ROOM = 80, AFTER_CARET_ROOM = 60 };

typedef struct {
    uint32_t first, last;
} Range;

// Characters that a terminal obeys, or that hide or reorder what is around them.
static const Range controls[] = {{0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},
                                 {0x200b, 0x200b}, {0x200e, 0x200f}, {0x2028, 0x202e},
                                 {0x2060, 0x2069}, {0xfeff, 0xfeff}};
// Only the main Unicode blocks are listed; wcwidth() is no option because it needs a locale. A
// missing character only shifts the caret by a column.
static const Range zero_width[] = {{0x300, 0x36f},   {0x1ab0, 0x1aff}, {0x1dc0, 0x1dff},
                                   {0x200c, 0x200d}, {0x20d0, 0x20ff}, {0x3099, 0x309a},
                                   {0xfe00, 0xfe0f}};
static const Range double_width[] = {{0x1100, 0x115f},   {0x2e80, 0xa4cf},   {0xac00, 0xd7a3},
                                     {0xf900, 0xfaff},   {0xfe30, 0xfe6f},   {0xff01, 0xff60},
                                     {0xffe0, 0xffe6},   {0x1f300, 0x1f64f}, {0x1f680, 0x1f6ff},
                                     {0x1f900, 0x1faff}, {0x20000, 0x3fffd}};

static bool within(uint32_t point, const Range *ranges, size_t count) {
    for (size_t i = 0; i < count && ranges[i].first <= point; i++)
        if (point <= ranges[i].last)
            return true;
    return false;
}

// How one character, or one stray byte, is shown.
typedef struct {
    char text[12];
    size_t used;  // bytes of the input
    size_t width; // columns of a terminal
} Glyph;

static Glyph escape_glyph(uint32_t point, size_t used) {
    Glyph glyph = {.used = used};
    if (point == '\n' || point == '\t' || point == '\r')
        memcpy(glyph.text, point == '\n' ? "\\n" : point == '\t' ? "\\t" : "\\r", 3);
    else
        (void)snprintf(glyph.text, sizeof glyph.text, used > 1 ? "\\u%04x" : "\\x%02x", point);
    glyph.width = strlen(glyph.text);
    return glyph;
}

static Glyph glyph_at(const char *at, const char *end) {
    Glyph glyph = {.used = utf8_sequence(at, (size_t)(end - at)), .width = 1};
    uint32_t point = (unsigned char)at[0] & (glyph.used > 1 ? 0x7fU >> glyph.used : 0xffU);
    for (size_t i = 1; i < glyph.used; i++)
        point = point << 6 | ((unsigned char)at[i] & 0x3fU);
    if (!glyph.used || within(point, controls, COUNT(controls)))
        return escape_glyph(point, glyph.used ? glyph.used : 1);
    memcpy(glyph.text, at, glyph.used);
    if (within(point, zero_width, COUNT(zero_width)))
        glyph.width = 0;
    else if (within(point, double_width, COUNT(double_width)))
        glyph.width = 2;
    return glyph;
}

void show_text(Buffer *out, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        Glyph glyph = glyph_at(text + at, text + length);
        buffer_add_text(out, glyph.text);
        at += glyph.used;
    }
}

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

// As show_text(), in at most `room` bytes. What does not fit loses its middle.
static void show_within(Buffer *out, const char *text, size_t length, size_t room) {
    AUTO_BUFFER Buffer whole = {0};
    show_text(&whole, text, length);
    if (whole.length <= room) {
        buffer_add(out, whole.data, whole.length);
        return;
    }
    size_t head = (room - 3) / 2, tail = whole.length - head;
    while (continues_character(whole.data[head]))
        head--;
    while (continues_character(whole.data[tail]))
        tail++;
    buffer_printf(out, "%.*s...%s", (int)head, whole.data, whole.data + tail);
}

Excerpt show_excerpt(const char *text, size_t length) {
    Excerpt excerpt;
    AUTO_BUFFER Buffer shown = {0};
    show_within(&shown, text, length, sizeof excerpt.text - 1);
    memcpy(excerpt.text, buffer_text(&shown), shown.length + 1);
    return excerpt;
}

size_t show_line_number(const TextSource *source, const char *at) {
    size_t number = 1;
    for (const char *byte = source->text; byte < at; byte++)
        number += *byte == '\n';
    return number;
}

typedef struct {
    const char *start, *end;
} Line;

static Line line_around(const TextSource *source, const char *at) {
    Line line = {at, at};
    while (line.start > source->text && line.start[-1] != '\n')
        line.start--;
    if (line.start == source->text && at - line.start >= 3 &&
        memcmp(line.start, "\xef\xbb\xbf", 3) == 0)
        line.start += 3;
    while (line.end < source->text + source->length && *line.end != '\n')
        line.end++;
    if (line.end > at && line.end[-1] == '\r')
        line.end--;
    return line;
}

// A tab's width depends on the terminal, so show it as spaces to keep the caret aligned.
static Glyph line_glyph(const char *at, const char *end) {
    return *at == '\t' ? (Glyph){"    ", 1, 4} : glyph_at(at, end);
}

typedef struct {
    size_t characters, bytes, width;
} Extent;

static Extent measure(const char *at, const char *end) {
    Extent extent = {0};
    while (at < end) {
        Glyph glyph = line_glyph(at, end);
        extent.characters++;
        extent.bytes += strlen(glyph.text);
        extent.width += glyph.width;
        at += glyph.used;
    }
    return extent;
}

static void show_line(Buffer *out, Line line, const char *at) {
    const char *from = line.start;
    for (size_t bytes = measure(from, at).bytes; bytes > BEFORE_CARET_ROOM;) {
        Glyph dropped = line_glyph(from, at);
        bytes -= strlen(dropped.text);
        from += dropped.used;
    }
    const char *cut = from > line.start ? "..." : "";
    size_t indent = strlen(cut) + measure(from, at).width;
    buffer_printf(out, "\n  %s", cut);
    size_t limit = out->length + BEFORE_CARET_ROOM + AFTER_CARET_ROOM;
    while (from < line.end && out->length < limit) {
        Glyph glyph = line_glyph(from, line.end);
        buffer_add_text(out, glyph.text);
        from += glyph.used;
    }
    buffer_printf(out, "%s\n  %*s^", from < line.end ? "..." : "", (int)indent, "");
}

void show_place(const TextSource *source, const char *at, Error *err) {
    AUTO_BUFFER Buffer out = {0};
    bool with_line = at && !source->generated;
    Line line = with_line ? line_around(source, at) : (Line){0};
    show_within(&out, source->name, strlen(source->name), NAME_ROOM);
    if (with_line)
        buffer_printf(&out, ":%zu:%zu", show_line_number(source, at),
                      measure(line.start, at).characters + 1);
    buffer_add_text(&out, ": ");
    show_within(&out, err->text, strlen(err->text), MESSAGE_ROOM);
    if (with_line)
        show_line(&out, line, at);
    error_set(err, err->code, "%s", out.data);
}
