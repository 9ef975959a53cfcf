#include "jail/config/units.h"

#include "jail/config/text/show.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define BLANKS " \t"
#define SECOND UINT64_C(1000000)

typedef struct {
    uint64_t scale;
    char names[6][13]; // the first is the one that is printed
} Unit;

// Largest first.
static const Unit size_units[] = {
    {UINT64_C(1) << 50, {"P", "PB", "Pi", "PiB", "petabyte", "petabytes"}},
    {UINT64_C(1) << 40, {"T", "TB", "Ti", "TiB", "terabyte", "terabytes"}},
    {UINT64_C(1) << 30, {"G", "GB", "Gi", "GiB", "gigabyte", "gigabytes"}},
    {UINT64_C(1) << 20, {"M", "MB", "Mi", "MiB", "megabyte", "megabytes"}},
    {UINT64_C(1) << 10, {"K", "KB", "Ki", "KiB", "kilobyte", "kilobytes"}},
    {1, {"", "B", "byte", "bytes"}},
};
static const Unit duration_units[] = {
    {86400 * SECOND, {"d", "day", "days"}},
    {3600 * SECOND, {"h", "hr", "hrs", "hour", "hours"}},
    {60 * SECOND, {"m", "min", "mins", "minute", "minutes"}},
    {SECOND, {"s", "sec", "secs", "second", "seconds"}},
    {1000, {"ms", "msec", "millisecond", "milliseconds"}},
    {1, {"us", "usec", "\u00b5s", "\u03bcs", "microsecond", "microseconds"}},
};

// A number and the word after it, as they were written.
typedef struct {
    const char *whole, *fraction, *word;
    size_t whole_length, fraction_length, word_length;
} Term;

// This and the functions below return a description of the problem, or NULL on success.
static const char *read_term(const char **at, Term *term) {
    *term = (Term){.whole = *at, .whole_length = strspn(*at, DIGITS)};
    term->fraction = *at + term->whole_length + ((*at)[term->whole_length] == '.');
    term->fraction_length = strspn(term->fraction, DIGITS);
    const char *end = term->fraction + term->fraction_length;
    if (!term->whole_length && !term->fraction_length)
        return **at == '-' ? "it cannot be negative" : "a number is missing";
    if (*end == ',')
        return "a comma in a number is ambiguous";
    term->word = end + strspn(end, BLANKS);
    term->word_length = strcspn(term->word, DIGITS BLANKS ".");
    *at = term->word + term->word_length;
    *at += strspn(*at, BLANKS);
    return NULL;
}

static uint64_t scale_of(const Term *term, const Unit *units, size_t count) {
    for (const Unit *unit = units; unit < units + count; unit++)
        for (size_t i = 0; i < COUNT(unit->names) && (!i || unit->names[i][0]); i++)
            if (strlen(unit->names[i]) == term->word_length &&
                strncasecmp(unit->names[i], term->word, term->word_length) == 0)
                return unit->scale;
    return 0;
}

// Long multiplication from the last digit, exact for any number of digits, then rounded up so
// that a small amount never turns into the 0 that often means "none".
static uint64_t scaled_fraction(const Term *term, uint64_t scale) {
    uint64_t carry = 0;
    bool remainder = false;
    for (size_t i = term->fraction_length; i-- > 0;) {
        uint64_t product = (uint64_t)(term->fraction[i] - '0') * scale + carry;
        remainder = remainder || product % 10 != 0;
        carry = product / 10;
    }
    return carry + remainder;
}

static const char *add_term(const Term *term, uint64_t scale, uint64_t *total) {
    uint64_t value = 0;
    bool overflow = false;
    for (size_t i = 0; i < term->whole_length && !overflow; i++)
        overflow = __builtin_mul_overflow(value, 10, &value) ||
                   __builtin_add_overflow(value, term->whole[i] - '0', &value);
    if (overflow || __builtin_mul_overflow(value, scale, &value) ||
        __builtin_add_overflow(value, *total + scaled_fraction(term, scale), total) ||
        *total > INT64_MAX)
        return "it is too large";
    return NULL;
}

static const char *read_size(const char *at, uint64_t *bytes) {
    Term term;
    const char *problem = read_term(&at, &term);
    if (problem)
        return problem;
    uint64_t scale = scale_of(&term, size_units, COUNT(size_units));
    if (!scale)
        return "its unit is not one of B, K, M, G, T and P";
    if (*at)
        return "it must be one number and one unit";
    if (scale == 1 && scaled_fraction(&term, 1))
        return "it is not a whole number of bytes";
    return add_term(&term, scale, bytes);
}

static const char *read_duration(const char *at, uint64_t *microseconds) {
    uint64_t previous = UINT64_MAX;
    do {
        Term term;
        const char *problem = read_term(&at, &term);
        if (problem)
            return problem;
        if (!term.word_length && (*at || previous != UINT64_MAX))
            return "each of its numbers needs a unit";
        uint64_t scale =
            term.word_length ? scale_of(&term, duration_units, COUNT(duration_units)) : SECOND;
        if (!scale)
            return "its unit is not one of us, ms, s, m, h and d";
        if (scale >= previous)
            return "its units must go from large to small";
        previous = scale;
        problem = add_term(&term, scale, microseconds);
        if (problem)
            return problem;
    } while (*at);
    return NULL;
}

static bool is_unlimited(const char *text) {
    size_t length = strlen("unlimited");
    return strncasecmp(text, "unlimited", length) == 0 &&
           !text[length + strspn(text + length, BLANKS)];
}

static int parse(const char *text, const char *(*read)(const char *, uint64_t *), const char *kind,
                 const char *examples, uint64_t *out, Error *err) {
    const char *start = text + strspn(text, BLANKS);
    uint64_t value = is_unlimited(start) ? UNITS_UNLIMITED : 0;
    const char *problem = value ? NULL : read(start, &value);
    if (problem)
        return fail(err, EINVAL, "\"%s\" is not a %s: %s; write it like %s",
                    show_excerpt(text, strlen(text)).text, kind, problem, examples);
    *out = value;
    return 0;
}

int units_parse_size(const char *text, uint64_t *bytes, Error *err) {
    return parse(text, read_size, "size", "\"512M\" or \"1.5G\"", bytes, err);
}

int units_parse_duration(const char *text, uint64_t *microseconds, Error *err) {
    return parse(text, read_duration, "duration", "\"90s\", \"1.5m\" or \"1h30m\"", microseconds,
                 err);
}

static void append(UnitsText *out, uint64_t count, const Unit *unit) {
    size_t used = strlen(out->text);
    (void)snprintf(out->text + used, sizeof out->text - used, "%" PRIu64 "%.2s", count,
                   unit->names[0]);
}

UnitsText units_size_text(uint64_t bytes) {
    if (bytes == UNITS_UNLIMITED)
        return (UnitsText){"unlimited"};
    if (!bytes)
        return (UnitsText){"0"};
    const Unit *unit = size_units;
    while (bytes % unit->scale)
        unit++;
    UnitsText out = {0};
    append(&out, bytes / unit->scale, unit);
    return out;
}

UnitsText units_duration_text(uint64_t microseconds) {
    if (microseconds == UNITS_UNLIMITED)
        return (UnitsText){"unlimited"};
    if (!microseconds)
        return (UnitsText){"0s"};
    UnitsText out = {0};
    for (const Unit *unit = duration_units; microseconds; unit++) {
        // What is left after the minutes is one term: "1500ms", not "1s500ms".
        if (microseconds < unit->scale || (unit->scale <= SECOND && microseconds % unit->scale))
            continue;
        append(&out, microseconds / unit->scale, unit);
        microseconds %= unit->scale;
    }
    return out;
}

int units_parse_timeout(const char *text, uint64_t *milliseconds, Error *err) {
    uint64_t microseconds = 0;
    if (units_parse_duration(text, &microseconds, err) < 0)
        return -1;
    *milliseconds = microseconds == UNITS_UNLIMITED ? 0 : (microseconds + 999) / 1000;
    return 0;
}
