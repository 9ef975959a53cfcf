// The sequences are those of ECMA-48, as xterm uses them.
#include "cli/session/screen.h"

#include <string.h>

enum { ESCAPE = 0x1b, BELL = 0x07 };

// The length of the sequence that starts with the escape at `text`, or of as much as there is.
static size_t sequence_length(const char *text, size_t length) {
    size_t at = 2;
    if (length < 2 || text[1] == ESCAPE)
        return 1;
    if (text[1] == '[') {
        while (at < length && text[at] >= ' ' && text[at] < '@')
            at++;
        return at + (at < length && text[at] != ESCAPE);
    }
    if (text[1] != ']' && text[1] != 'P')
        return at;
    while (at < length && text[at] != BELL && text[at] != ESCAPE)
        at++;
    if (at + 1 < length && text[at] == ESCAPE && text[at + 1] == '\\')
        return at + 2;
    return at + (at < length && text[at] == BELL);
}

static bool is_query(const char *text, size_t length) {
    if (length < 3)
        return length == 2 && text[1] == 'Z';
    char last = text[length - 1];
    if (text[1] == ']') // a colour or the clipboard
        return memmem(text, length, ";?", 2);
    if (text[1] == 'P') // a setting or a capability
        return length > 3 && (text[2] == '$' || text[2] == '+') && text[3] == 'q';
    // The status, the identity, the window, a mode, the version, and the keyboard's settings.
    return last == 'n' || last == 'c' || last == 't' || (last == 'p' && text[length - 2] == '$') ||
           (last == 'q' && text[2] == '>') || ((last == 'u' || last == 'm') && text[2] == '?');
}

void screen_add_without_queries(Buffer *out, const char *output, size_t length) {
    for (size_t at = 0, size; at < length; at += size) {
        const char *text = output + at, *escape = memchr(text, ESCAPE, length - at);
        if (escape == text)
            size = sequence_length(text, length - at);
        else
            size = escape ? (size_t)(escape - text) : length - at;
        if (escape != text || !is_query(text, size))
            buffer_add(out, text, size);
    }
}

void screen_watch(ScreenModes *modes, const char *output, size_t length) {
    const char *end = output + length;
    for (const char *at = output; length && (at = memmem(at, (size_t)(end - at), "\033[?", 3));) {
        at += 3;
        modes->changed = true;
        if (end - at >= 5 && memcmp(at, "1049", 4) == 0)
            modes->is_alternate = at[4] == 'h';
    }
}

// Plain text, a visible cursor, ordinary arrow keys and keypad, and no report of the mouse, the
// focus or a paste.
#define RESET                                                                                      \
    "\033[m\033[?25h\033[?1l\033>\033[?1000l\033[?1002l\033[?1003l\033[?1006l\033[?1004l\033[?"    \
    "2004l"

// Leave the alternate screen only if it is active, because that sequence also moves the cursor.
const char *screen_reset_text(const ScreenModes *modes) {
    if (modes->is_alternate)
        return "\033[?1049l" RESET;
    return modes->changed ? RESET : "";
}
