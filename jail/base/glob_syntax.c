// The text of a glob: braces, wildcards and sets.
#include "jail/base/glob.h"

#include "jail/base/utf8.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <wctype.h>

// Takes one character. A byte that is not UTF-8 gets a value that no character has.
static uint32_t take_character(const char **text) {
    const char *start = (*text)++;
    unsigned char first = (unsigned char)*start;
    if (first < 0x80)
        return first;
    size_t length = utf8_sequence(start, strnlen(start, 4));
    *text = start + (length ? length : 1);
    return length ? utf8_value(start, length) : 0xdc00U + first;
}

static uint32_t take_literal(const char **text) {
    *text += (*text)[0] == '\\' && (*text)[1];
    return take_character(text);
}

// Takes "[:digit:]" and the like. Returns 0 for an unknown class.
static wctype_t take_class(const char **text) {
    char name[8] = "";
    size_t length = strspn(*text + 2, "abcdefghijklmnopqrstuvwxyz");
    if (length >= sizeof name || strncmp(*text + 2 + length, ":]", 2) != 0)
        return 0;
    memcpy(name, *text + 2, length);
    *text += length + 4;
    return wctype(name);
}

// Reads the set that starts at `text`. Returns what follows it, or NULL if it is malformed.
static const char *scan_set(const char *text, uint32_t character, bool *matches) {
    bool negated = text[1] == '!' || text[1] == '^', found = false;
    text += 1 + negated;
    do {
        if (!*text || *text == '/')
            return NULL;
        if (text[0] == '[' && text[1] == ':') {
            wctype_t class = take_class(&text);
            if (!class)
                return NULL;
            found |= iswctype(character, class) != 0;
            continue;
        }
        uint32_t low = take_literal(&text), high = low;
        if (text[0] == '-' && text[1] && text[1] != ']') {
            text++;
            high = take_literal(&text);
        }
        if (high < low)
            return NULL;
        found |= low <= character && character <= high;
    } while (*text != ']');
    *matches = found != negated;
    return text + 1;
}

static bool match_character(const char **pattern, const char **name) {
    uint32_t character = take_character(name);
    bool matches = true;
    if (**pattern == '?')
        ++*pattern;
    else if (**pattern == '[')
        *pattern = scan_set(*pattern, character, &matches);
    else
        matches = take_literal(pattern) == character;
    return matches;
}

// Only the latest star is ever retried, so the time is at most the product of the lengths.
bool glob_match_name(const char *component, const char *name) {
    const char *after_star = NULL, *retry = NULL;
    while (*name) {
        if (*component == '*' && !component[1])
            return true;
        if (*component == '*') {
            after_star = ++component;
            retry = name;
        } else if (!*component || !match_character(&component, &name)) {
            if (!after_star)
                return false;
            take_character(&retry);
            component = after_star;
            name = retry;
        }
    }
    return !component[strspn(component, "*")];
}

int glob_classify(const char *component, GlobKind *kind, Error *err) {
    bool wild = false, ignored = false;
    for (const char *at = component; *at;) {
        wild |= *at == '*' || *at == '?' || *at == '[';
        if (at[0] == '\\' && !at[1])
            return fail(err, EINVAL, "a name cannot end in a single backslash");
        if (*at != '[')
            take_literal(&at);
        else if (!(at = scan_set(at, 0, &ignored)))
            return fail(err, EINVAL,
                        "a [ starts a set that is not closed or is malformed; \\[ is the "
                        "character itself");
    }
    *kind = strcmp(component, "**") == 0 ? GLOB_DEEP : wild ? GLOB_WILD : GLOB_LITERAL;
    return 0;
}

const char *glob_skip_item(const char *text) {
    bool ignored = false;
    const char *end = *text == '[' ? scan_set(text, 0, &ignored) : NULL;
    return end ? end : text + 1 + (text[0] == '\\' && text[1]);
}

// The comma or brace that ends the choice at `text`, or the end of the string.
static const char *choice_end(const char *text) {
    for (size_t depth = 0; *text; text = glob_skip_item(text)) {
        if (!depth && (*text == ',' || *text == '}'))
            break;
        depth += *text == '{';
        depth -= *text == '}';
    }
    return text;
}

static int expand(Arena *arena, const char *pattern, size_t done, Strings *out, size_t most,
                  Error *err) {
    const char *open = pattern + done;
    while (*open && (*open != '{' || *choice_end(open + 1) == '}'))
        open = glob_skip_item(open);
    if (!*open) {
        if (out->count == most)
            return fail(err, EINVAL, "its braces stand for more than %d patterns",
                        GLOB_MAX_EXPANSIONS);
        strings_add(arena, out, pattern);
        return 0;
    }
    const char *close = open;
    while (*close && *close != '}')
        close = choice_end(close + 1);
    if (!*close)
        return fail(err, EINVAL, "a { is not closed; \\{ is the character itself");
    size_t before = (size_t)(open - pattern);
    for (const char *start = open, *end; start != close; start = end) {
        end = choice_end(start + 1);
        AUTO_FREE char *chosen = xstrdup(pattern);
        stpcpy(mempcpy(chosen + before, start + 1, (size_t)(end - start - 1)), close + 1);
        if (expand(arena, chosen, before, out, most, err) < 0)
            return -1;
    }
    return 0;
}

int glob_expand(Arena *arena, const char *pattern, Strings *out, Error *err) {
    if (!pattern[0])
        return fail(err, EINVAL, "it is empty");
    if (strlen(pattern) > GLOB_MAX_LENGTH)
        return fail(err, EINVAL, "it is longer than %d bytes", GLOB_MAX_LENGTH);
    size_t braces = 0;
    for (const char *at = pattern; *at; at = glob_skip_item(at))
        braces += *at == '{';
    if (braces > 64)
        return fail(err, EINVAL, "it has more than 64 braces");
    return expand(arena, pattern, 0, out, out->count + GLOB_MAX_EXPANSIONS, err);
}
