#include "jail/config/template.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#undef fail
#include <cmocka.h>

typedef int Fill(Arena *arena, const char *text, const Variables *variables, char **filled,
                 Error *err);

static Variables with(Arena *arena, const char *a, const char *b) {
    Variables variables = {.name = "my%20jail"};
    Error err;
    assert_int_equal(variables_add(arena, &variables, arena_printf(arena, "a=%s", a), &err), 0);
    assert_int_equal(variables_add(arena, &variables, arena_printf(arena, "b=%s", b), &err), 0);
    return variables;
}

static char *filled(Arena *arena, Fill *fill, const char *text, const char *a, const char *b) {
    Variables variables = with(arena, a, b);
    char *out = NULL;
    Error err;
    if (fill(arena, text, &variables, &out, &err) < 0)
        fail_msg("%s", err.text);
    return out;
}

static void values_are_filled_and_escaped(void **state) {
    (void)state;
    static const struct {
        const char *text, *a, *path, *name;
    } cases[] = {
        {"x-{a}", "v1.2_b", "x-v1.2_b", "x-v1%2E2%5Fb"},
        {"{a}", "../up", "..%2Fup", "%2E%2E%2Fup"},
        {"{a}", "..", "%2E%2E", "%2E%2E"},
        {"{a}", "5%\n", "5%25%0A", "5%25%0A"},
        {"{a}", "{b}", "{b}", "%7Bb%7D"},
        {"{a}/{b}", "x_y", "x_y/B", "x%5Fy/B"},
        {"{a}_{b}", "x_y", "x%5Fy_B", "x%5Fy_B"},
        {"{a}{b}", "x", "x+B", "x+B"},
        {"{name}", "x", "my%20jail", "my%20jail"},
        {"{{a}} {} {1} {a b} {a", "x", "{a} {} {1} {a b} {a", "{a} {} {1} {a b} {a"},
    };
    AUTO_ARENA Arena arena = {0};
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_string_equal(filled(&arena, template_fill_path, cases[i].text, cases[i].a, "B"),
                            cases[i].path);
        assert_string_equal(filled(&arena, template_fill_name, cases[i].text, cases[i].a, "B"),
                            cases[i].name);
    }
}

static void assert_all_differ(Fill *fill, const char *text) {
    static const char *const values[] = {"x",  "xx", "_",   "x_",  "_x", "x/",  "/",
                                         "2F", "%",  "%2F", "2F/", "+",  "x+x", "."};
    AUTO_ARENA Arena arena = {0};
    const char *seen[COUNT(values) * COUNT(values)];
    for (size_t i = 0; i < COUNT(seen); i++) {
        seen[i] = filled(&arena, fill, text, values[i / COUNT(values)], values[i % COUNT(values)]);
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_string_not_equal(seen[earlier], seen[i]);
    }
}

static void different_values_never_meet(void **state) {
    (void)state;
    static const char *const texts[] = {"{a}{b}",  "{a}_{b}", "{a}x{b}",  "{a}%{b}",
                                        "{a}+{b}", "{a}/{b}", "{a}%2F{b}"};
    for (size_t i = 0; i < COUNT(texts); i++) {
        assert_all_differ(template_fill_name, texts[i]);
        assert_all_differ(template_fill_path, texts[i]);
    }
}

static void a_missing_or_empty_value_is_an_error(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    Variables variables = with(&arena, "", "B");
    char *out = NULL;
    Error err;
    assert_int_equal(template_fill_name(&arena, "{bb}", &variables, &out, &err), -1);
    assert_non_null(strstr(err.text, "--var bb=VALUE"));
    assert_int_equal(template_fill_path(&arena, "x/{a}", &variables, &out, &err), -1);
    assert_non_null(strstr(err.text, "{a} has an empty value"));
    assert_null(out);
}

static void keys_are_identifiers_and_the_later_value_wins(void **state) {
    (void)state;
    static const char *const bad[] = {"", "a", "=x", "1a=x", "a-b=x"};
    AUTO_ARENA Arena arena = {0};
    Variables variables = with(&arena, "first", "B");
    char *out = NULL;
    Error err;
    for (size_t i = 0; i < COUNT(bad); i++) {
        assert_int_equal(variables_add(&arena, &variables, bad[i], &err), -1);
        assert_int_equal(err.code, EINVAL);
    }
    assert_int_equal(variables_add(&arena, &variables, "a=x=y", &err), 0);
    assert_int_equal(template_fill_path(&arena, "{a}", &variables, &out, &err), 0);
    assert_string_equal(out, "x=y");
}

static void quoted_text_fills_to_itself(void **state) {
    (void)state;
    static const char *const texts[] = {"", "/{a}/{c}", "{{a}}", "{{a}", "{a}}", "{{{a}}}{b}"};
    AUTO_ARENA Arena arena = {0};
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_string_equal(
            filled(&arena, template_fill_path, template_quote(&arena, texts[i]), "A", "B"),
            texts[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_filled_and_escaped),
        cmocka_unit_test(different_values_never_meet),
        cmocka_unit_test(a_missing_or_empty_value_is_an_error),
        cmocka_unit_test(keys_are_identifiers_and_the_later_value_wins),
        cmocka_unit_test(quoted_text_fills_to_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
