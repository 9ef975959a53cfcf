#include "jail/files/matcher.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#undef fail
#include <cmocka.h>

static void add_random(Buffer *out, const char *const *pieces, size_t count, size_t length) {
    static uint64_t state = 1;
    while (length--) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        buffer_add_text(out, pieces[(state >> 33) % count]);
    }
}

// Lists the offsets of the matching lines. False if the pattern is not valid.
static bool search(const char *pattern, bool ignore_case, const Buffer *text, Buffer *out) {
    Error err;
    CLEANUP(matcher_free) Matcher *matcher = matcher_new(pattern, false, ignore_case, &err);
    int found = 0;
    for (Line line = {0};
         matcher && (found = matcher_next(matcher, text->data, text->length, &line, &err)) > 0;)
        buffer_printf(out, "%zu ", line.start);
    assert_int_equal(found, 0);
    return matcher;
}

// A comment changes no meaning, but turns off every shortcut.
static void shortcuts_change_no_result(void **state) {
    (void)state;
    static const char *const parts[] = {
        "a", "b", "aba", "bab", "*",    "+",     "?",     "{0}", "{2}",  "|",     "(",
        ")", "^", "$",   "\\s", "\\w",  "\\b",   "\\.",   ".",   "[ab]", "[^a]",  "[](]",
        "é", " ", "{",   "(?:", "(?i)", "(?!a)", "\\x61", "\\S", "\\z",  "\\Qa*", "\\E"};
    static const char *const letters[] = {"a", "b", "a", "b", "A", " ", ".", "é", "\n", "\r\n"};
    AUTO_BUFFER Buffer text = {0};
    add_random(&text, letters, COUNT(letters), 3000);
    size_t compared = 0;
    for (size_t round = 0; round < 10000; round++) {
        AUTO_BUFFER Buffer pattern = {0};
        AUTO_BUFFER Buffer fast = {0};
        AUTO_BUFFER Buffer plain = {0};
        buffer_add_text(&pattern, "(?#)");
        add_random(&pattern, parts, COUNT(parts), 1 + round % 5);
        if (!search(pattern.data + strlen("(?#)"), round % 2, &text, &fast) ||
            !search(pattern.data, round % 2, &text, &plain))
            continue;
        compared++;
        if (strcmp(buffer_text(&fast), buffer_text(&plain)) != 0)
            fail_msg("the results differ for %s", pattern.data);
    }
    assert_true(compared > 3000);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(shortcuts_change_no_result)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
