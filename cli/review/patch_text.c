// Lines and hunks.
#include "cli/review/patch_parts.h"

#include "jail/base/fd.h"
#include "jail/base/utf8.h"
#include "jail/stage/lines.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { CONTEXT = 3 };

// Control characters and those that reorder text could hide a change from its reviewer.
static bool is_deceptive(const unsigned char *bytes, size_t size) {
    if (size == 1)
        return (bytes[0] < ' ' && bytes[0] != '\t') || bytes[0] == 0x7f;
    if (size == 2)
        return bytes[0] == 0xc2 && bytes[1] < 0xa0;
    return size == 3 && bytes[0] == 0xe2 &&
           ((bytes[1] == 0x80 && bytes[2] >= 0xaa && bytes[2] <= 0xae) ||
            (bytes[1] == 0x81 && bytes[2] >= 0xa6 && bytes[2] <= 0xa9));
}

static void add_visibly(Buffer *out, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        size_t size = utf8_sequence(text + at, length - at);
        if (size && !is_deceptive((const unsigned char *)text + at, size)) {
            buffer_add(out, text + at, size);
            at += size;
        } else {
            buffer_printf(out, "\\x%02x", (unsigned char)text[at++]);
        }
    }
}

void patch_line(Patch *patch, Style style, const char *mark, const char *text, size_t length) {
    static const char colours[][8] = {"", "\033[1m", "\033[36m", "\033[31m", "\033[32m"};
    if (patch->count_only)
        return;
    bool coloured = patch->coloured && style != STYLE_PLAIN;
    buffer_add_text(&patch->out, coloured ? colours[style] : "");
    buffer_add_text(&patch->out, patch->commented ? "# " : "");
    buffer_add_text(&patch->out, mark);
    if (patch->for_terminal)
        add_visibly(&patch->out, text, length);
    else
        buffer_add(&patch->out, text, length);
    buffer_add_text(&patch->out, coloured ? "\033[m\n" : "\n");
}

void patch_printf(Patch *patch, Style style, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    patch_line(patch, style, "", text, (size_t)length);
    free(text);
}

int patch_flush(Patch *patch, Error *err) {
    if (patch->fd < 0)
        return 0;
    if (fd_write_all(patch->fd, patch->out.data, patch->out.length) < 0)
        return fail_errno(err, "cannot write the patch");
    buffer_set_length(&patch->out, 0);
    return 0;
}

typedef struct {
    size_t before, after;
} Position;

static bool changed_at(const Lines *lines, size_t index) {
    return index < lines->count && lines->items[index].changed;
}

// How many equal lines follow.
static size_t equal_run(const Lines *before, const Lines *after, Position at) {
    size_t run = 0;
    while (at.before + run < before->count && !changed_at(before, at.before + run) &&
           !changed_at(after, at.after + run))
        run++;
    return run;
}

// From a change to the end of its hunk, which takes in the changes that are near.
static Position hunk_end(const Lines *before, const Lines *after, Position at) {
    for (;;) {
        while (changed_at(before, at.before))
            at.before++;
        while (changed_at(after, at.after))
            at.after++;
        size_t run = equal_run(before, after, at);
        bool goes_on = run <= 2 * (size_t)CONTEXT &&
                       (changed_at(before, at.before + run) || changed_at(after, at.after + run));
        run = goes_on || run < CONTEXT ? run : CONTEXT;
        at = (Position){at.before + run, at.after + run};
        if (!goes_on)
            return at;
    }
}

static void add_source_line(Patch *patch, Style style, const char *mark, const Line *line) {
    bool ends = line->start[line->length - 1] == '\n';
    patch_line(patch, style, mark, line->start, line->length - ends);
    if (!ends)
        patch_printf(patch, STYLE_PLAIN, "\\ No newline at end of file");
}

static void add_hunk(Patch *patch, const Lines *before, const Lines *after, Position at,
                     Position end, PatchCounts *counts) {
    size_t removed = end.before - at.before, added = end.after - at.after;
    patch_printf(patch, STYLE_RANGE, "@@ -%zu,%zu +%zu,%zu @@", at.before + (removed > 0), removed,
                 at.after + (added > 0), added);
    while (at.before < end.before || at.after < end.after) {
        if (changed_at(before, at.before)) {
            add_source_line(patch, STYLE_REMOVED, "-", &before->items[at.before++]);
            counts->deletions++;
        } else if (changed_at(after, at.after)) {
            add_source_line(patch, STYLE_ADDED, "+", &after->items[at.after++]);
            counts->insertions++;
        } else {
            add_source_line(patch, STYLE_PLAIN, " ", &before->items[at.before++]);
            at.after++;
        }
    }
}

void patch_add_hunks(Patch *patch, const Blob *before, const Blob *after, PatchCounts *counts) {
    AUTO_ARENA Arena arena = {0};
    Lines old = lines_split(&arena, before->bytes.data, before->bytes.length);
    Lines new = lines_split(&arena, after->bytes.data, after->bytes.length);
    lines_compare(&old, &new);
    for (Position at = {0, 0};;) {
        size_t run = equal_run(&old, &new, at), lead = run < CONTEXT ? run : CONTEXT;
        Position change = {at.before + run, at.after + run};
        if (!changed_at(&old, change.before) && !changed_at(&new, change.after))
            return;
        at = hunk_end(&old, &new, change);
        add_hunk(patch, &old, &new, (Position){change.before - lead, change.after - lead}, at,
                 counts);
    }
}
