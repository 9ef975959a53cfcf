// Writes a patch's lines and unified-diff hunks.
#include "cli/review/patch_parts.h"

#include "cli/print.h"

#include "jail/stage/lines.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { CONTEXT = 3 };

void patch_line(Patch *patch, Style style, const char *mark, const char *text, size_t length) {
    static const char colours[][8] = {"", "\033[1m", "\033[36m", "\033[31m", "\033[32m"};
    if (patch->count_only)
        return;
    Buffer *out = &patch->out.tail;
    bool coloured = patch->coloured && style != STYLE_PLAIN;
    buffer_add_text(out, coloured ? colours[style] : "");
    buffer_add_text(out, patch->commented ? "# " : "");
    buffer_add_text(out, mark);
    if (patch->for_terminal)
        add_visibly(out, text, length);
    else
        buffer_add(out, text, length);
    buffer_add_text(out, coloured ? "\033[m\n" : "\n");
    spool_spill(&patch->out);
}

void patch_printf(Patch *patch, Style style, const char *format, ...) {
    if (patch->count_only)
        return;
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

typedef struct {
    size_t before, after;
} Position;

// How many equal lines follow.
static size_t equal_run(const Lines *before, const Lines *after, Position at) {
    size_t run = 0;
    while (at.before + run < before->count && !lines_is_changed(before, at.before + run) &&
           !lines_is_changed(after, at.after + run))
        run++;
    return run;
}

// From a change to the end of its hunk, which takes in the changes that are near.
static Position hunk_end(const Lines *before, const Lines *after, Position at) {
    for (;;) {
        while (lines_is_changed(before, at.before))
            at.before++;
        while (lines_is_changed(after, at.after))
            at.after++;
        size_t run = equal_run(before, after, at);
        bool goes_on = run <= 2 * (size_t)CONTEXT && (lines_is_changed(before, at.before + run) ||
                                                      lines_is_changed(after, at.after + run));
        run = goes_on || run < CONTEXT ? run : CONTEXT;
        at = (Position){at.before + run, at.after + run};
        if (!goes_on)
            return at;
    }
}

// Finds the lines of a text by their number, in rising order.
typedef struct {
    const Lines *lines;
    size_t index, offset;
} Cursor;

static void add_source_line(Patch *patch, Style style, const char *mark, Cursor *cursor,
                            size_t index) {
    for (; cursor->index < index; cursor->index++)
        cursor->offset += lines_length_at(cursor->lines, cursor->offset);
    const char *line = cursor->lines->text + cursor->offset;
    size_t length = lines_length_at(cursor->lines, cursor->offset);
    bool ends = line[length - 1] == '\n';
    patch_line(patch, style, mark, line, length - ends);
    if (!ends)
        patch_printf(patch, STYLE_PLAIN, "\\ No newline at end of file");
}

static void add_hunk(Patch *patch, Cursor *before, Cursor *after, Position at, Position end) {
    size_t removed = end.before - at.before, added = end.after - at.after;
    patch_printf(patch, STYLE_RANGE, "@@ -%zu,%zu +%zu,%zu @@", at.before + (removed > 0), removed,
                 at.after + (added > 0), added);
    while (at.before < end.before || at.after < end.after) {
        if (lines_is_changed(before->lines, at.before)) {
            add_source_line(patch, STYLE_REMOVED, "-", before, at.before++);
        } else if (lines_is_changed(after->lines, at.after)) {
            add_source_line(patch, STYLE_ADDED, "+", after, at.after++);
        } else {
            add_source_line(patch, STYLE_PLAIN, " ", before, at.before++);
            at.after++;
        }
    }
}

void patch_add_hunks(Patch *patch, const Blob *before, const Blob *after, PatchCounts *counts) {
    AUTO_ARENA Arena arena = {0};
    Lines old = lines_split(&arena, buffer_text(&before->bytes), before->bytes.length);
    Lines new = lines_split(&arena, buffer_text(&after->bytes), after->bytes.length);
    lines_compare(&old, &new);
    counts->deletions += old.changed;
    counts->insertions += new.changed;
    Cursor in_old = {.lines = &old}, in_new = {.lines = &new};
    for (Position at = {0, 0}; !patch->count_only;) {
        size_t run = equal_run(&old, &new, at), lead = run < CONTEXT ? run : CONTEXT;
        Position change = {at.before + run, at.after + run};
        if (!lines_is_changed(&old, change.before) && !lines_is_changed(&new, change.after))
            return;
        at = hunk_end(&old, &new, change);
        add_hunk(patch, &in_old, &in_new, (Position){change.before - lead, change.after - lead},
                 at);
    }
}
