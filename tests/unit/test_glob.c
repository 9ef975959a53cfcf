#include "jail/base/buffer.h"
#include "jail/config/config.h"

#include <fnmatch.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#undef fail
#include <cmocka.h>

static size_t pick(size_t count) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % count;
}

static const char *random_text(Arena *arena, const char *const *pieces, size_t count, size_t most) {
    const char *text = pieces[pick(count)];
    for (size_t more = pick(most); more; more--)
        text = arena_printf(arena, "%s%s", text, pieces[pick(count)]);
    return text;
}

static void names_match_as_with_fnmatch(void **state) {
    (void)state;
    static const char *const parts[] = {"a",    "b",     ".",    "*",   "?",    "[ab]",
                                        "[!a]", "[a-c]", "[]a]", "\\*", "[a-]", "[[:digit:]]"};
    static const char *const letters[] = {"a", "b", "c", ".", "*", "]", "-", "1"};
    for (int round = 0; round < 100000; round++) {
        AUTO_ARENA Arena arena = {0};
        const char *pattern = random_text(&arena, parts, COUNT(parts), 5);
        const char *name = random_text(&arena, letters, COUNT(letters), 5);
        if (glob_match_name(pattern, name) != (fnmatch(pattern, name, 0) == 0))
            fail_msg("%s against %s", pattern, name);
    }
}

static void count_offer(void *count, GlobNode *child) {
    (void)child;
    ++*(size_t *)count;
}

static void a_name_is_tried_against_few_of_many_wildcards(void **state) {
    (void)state;
    static const char *const shapes[][2] = {
        {"", "-*.key"}, {"*secret", "-*"}, {"secret[s]*", ".key"}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        AUTO_ARENA Arena arena = {0};
        GlobSet set = glob_set(&arena);
        for (int n = 0; n < 1000; n++)
            glob_child(&set, set.root, GLOB_WILD,
                       arena_printf(&arena, "%s%d%s", shapes[i][0], n, shapes[i][1]));
        size_t offers = 0;
        glob_index_search(set.root, "777-secret777-777.key", count_offer, &offers);
        assert_in_range(offers, 1, 5);
    }
}

static void the_index_misses_no_match(void **state) {
    (void)state;
    static const char *const parts[] = {"a", "b",    "ab",   "é",   "*",
                                        "?", "[ab]", "[]*]", "\\*", "\\é"};
    static const char *const letters[] = {"a", "b", "é", "*", "]"};
    AUTO_ARENA Arena arena = {0};
    GlobSet set = glob_set(&arena);
    for (int i = 0; i < 500; i++)
        glob_child(&set, set.root, GLOB_WILD, random_text(&arena, parts, COUNT(parts), 5));
    CLEANUP(glob_state_free) GlobState start = glob_start(&set);
    for (int round = 0; round < 2000; round++) {
        const char *name = random_text(&arena, letters, COUNT(letters), 6);
        CLEANUP(glob_state_free) GlobState next = glob_step(&set, &start, name, false);
        size_t matches = 0;
        for (size_t i = 0; i < set.root->wild.count; i++)
            matches += glob_match_name(set.root->wild.items[i]->text, name);
        assert_int_equal(next.count, matches);
    }
}

static void a_wildcard_takes_whole_characters(void **state) {
    (void)state;
    assert_true(glob_match_name("?", "é"));
    assert_false(glob_match_name("*??", "é"));
    assert_true(glob_match_name("[à-ü]", "é"));
    assert_true(glob_match_name("??", "\xe9\xff"));
    assert_false(glob_match_name("[é]", "\xe9"));
}

static void braces_expand(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{a,b}{,c}", "a ac b bc "}, {"x{a,{b,c}d}", "xa xbd xcd "}, {"{a}{b,c}", "{a}b {a}c "},
        {"{{a,b}}", "{a} {b} "},     {"\\{a,b}", "\\{a,b} "},        {"{[,}],b}", "[,}] b "},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_ARENA Arena arena = {0};
        AUTO_BUFFER Buffer all = {0};
        Strings choices = {0};
        Error err;
        assert_int_equal(glob_expand(&arena, cases[i][0], &choices, &err), 0);
        for (size_t j = 0; j < choices.count; j++)
            buffer_printf(&all, "%s ", choices.items[j]);
        assert_string_equal(all.data, cases[i][1]);
    }
}

// NULL if the rules are refused as unreachable.
static const Permissions *denials(Arena *arena, const char *first, const char *second) {
    Config *config = config_new(arena);
    Error err;
    for (const char *const *path = (const char *[]){first, second, NULL}; *path; path++) {
        const char *text = arena_printf(arena, "permission { effect: DENY path: '%s' }", *path);
        assert_int_equal(config_add_text(config, "test", text, false, &err), 0);
    }
    if (config_validate(config, &err) == 0)
        return config->permissions;
    assert_non_null(strstr(err.text, "unreachable"));
    return NULL;
}

static void unreachable_rules_are_found(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"/a", "/a"},          {"/a", "/a/b"},         {"/a/**", "/a"},     {"/**", "x"},
        {"/a/*", "/a/**/b"},   {"/**/b", "/a/*/b/c"},  {"/*.c", "/a*.c"},   {"/{a,b}", "/{b,a}/c"},
        {"**/.env", "x/.env"}, {"/a/[bc]", "/a/[bc]"}, {"/a/?", "/a/b/**"},
    };
    AUTO_ARENA Arena arena = {0};
    for (size_t i = 0; i < COUNT(cases); i++)
        if (denials(&arena, cases[i][0], cases[i][1]))
            fail_msg("%s is accepted after %s", cases[i][1], cases[i][0]);
}

static void a_reachable_rule_is_never_refused(void **state) {
    (void)state;
    static const char *const parts[] = {"/a",  "/b",  "/*",    "/**",   "/?",  "/a*",
                                        "/*b", "/??", "/[ab]", "/a*?b", "/*a*"};
    static const char *const names[] = {"/a", "/b", "/c", "/ab", "/ba", "/acb"};
    size_t refused = 0;
    for (int round = 0; round < 4000; round++) {
        AUTO_ARENA Arena arena = {0};
        const char *first = random_text(&arena, parts, COUNT(parts), 3);
        const char *second = random_text(&arena, parts, COUNT(parts), 3);
        if (denials(&arena, first, second))
            continue;
        refused++;
        const Permissions *early = denials(&arena, first, NULL);
        const Permissions *late = denials(&arena, second, NULL);
        for (int i = 0; i < 300; i++) {
            const char *path = i ? random_text(&arena, names, COUNT(names), 4) : "/";
            if (permissions_allow(early, path, OP_READ) && !permissions_allow(late, path, OP_READ))
                fail_msg("%s reaches %s after %s", path, second, first);
        }
    }
    assert_in_range(refused, 100, 3900);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_match_as_with_fnmatch),
        cmocka_unit_test(a_name_is_tried_against_few_of_many_wildcards),
        cmocka_unit_test(the_index_misses_no_match),
        cmocka_unit_test(a_wildcard_takes_whole_characters),
        cmocka_unit_test(braces_expand),
        cmocka_unit_test(unreachable_rules_are_found),
        cmocka_unit_test(a_reachable_rule_is_never_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
