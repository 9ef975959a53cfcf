#include "tests/unit/test_text.h"

#include "jail/base/utf8.h"

#include <errno.h>

static Error refusal_as(const ProtobufCMessageDescriptor *type, const TextSource *source) {
    AUTO_ARENA Arena arena = {0};
    TextDocument document = text_document(&arena, type);
    Error err = {0};
    assert_int_equal(text_merge(&document, source, &err), -1);
    assert_true(utf8_valid(err.text, strlen(err.text)));
    return err;
}

static const char *refusal_of(Arena *arena, const TextSource *source) {
    Error err = refusal_as(&stockade__config__descriptor, source);
    return arena_strdup(arena, err.text);
}

static const char *refusal(Arena *arena, const char *text) {
    return refusal_of(arena, source_of(arena, "a", text));
}

static void slips_are_explained(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"hostnmae: 'x'", "a:1:1: unknown field 'hostnmae'; did you mean hostname?"},
        {"pass-env: 'x'", "did you mean pass_env?"},
        {"passEnv: 'x'", "did you mean pass_env?"},
        {"tmpfs { zzzzzz: 1 }", "unknown field 'zzzzzz' in tmpfs; expected dst"},
        {"timeout: '1s'", "it belongs inside limits { ... }"},
        {"limits {\nhostname: 'x'", "is a '}' missing before it?"},
        {"limits.timeout: '1s'", "write limits { timeout: ... }"},
        {"limits { output: 512M }", "a:1:18: output is a string and needs quotes: \"512M\""},
        {"cwd: /a/b.c", "needs quotes: \"/a/b.c\""},
        {"cwd:\nhostname: 'x'", "expected a string for cwd, found 'hostname'"},
        {"cwd:\n\n", "a:1:5: expected a string for cwd, found the end of the text"},
        {"cwd = 'x'", "write ':' in place of '='"},
        {"limits = {}", "write ':' in place of '='"},
        {"cwd: \u201cx\u201d", "use straight quotes"},
        {"cwd:\u00a0'x'", "not an ordinary space"},
        {"// note", "a comment starts with #"},
        {"\nmount {\n src: 'x'\n", "a:2:7: the '{' of mount is never closed"},
        {"mount { >", "expected a field name or '}', found '>'"},
        {"mount {} }", "nothing is open here"},
        {"command: ['a',", "a:1:10: the '[' of command is never closed"},
        {"command: ['a',]", "a:1:14: a list cannot end with a comma"},
        {"command: 'a', 'b'", "several values go in a list"},
        {"cwd: ['a']", "cwd takes one value, not a list"},
        {"cwd: 'a\n'", "a:1:6: the string is not closed"},
        {"cwd: 'C:\\dir'", "a:1:9: unknown escape \\d"},
        {"cwd: 'a\\0'", "a:1:8: cwd cannot hold a NUL byte"},
        {"cwd: '\\u0000'", "cwd cannot hold a NUL byte"},
        {"cwd: '\\400'", "cwd cannot hold a NUL byte"},
        {"cwd: '\\U00110000'", "Unicode ends at"},
        {"\ncwd: 'a'\ncwd: 'b'", "a:3:1: cwd is already set on line 2"},
        {"network { mode: host }", "did you mean HOST?"},
        {"network { mode: 'HOST' }", "write HOST without quotes"},
        {"mount { access: read-only }", "did you mean READ_ONLY?"},
        {"mount { access: 99 }", "expected READ_ONLY"},
        {"mount { optional: yes }", "expected true or false for optional, found 'yes'"},
        {"mount: '/x'", "mount { src: ... }"},
        {"rlimits { nice: -1 }", "nice cannot be negative"},
        {"rlimits { nice: 09 }", "is octal"},
        {"rlimits { nice: 99999999999999999999 }", "between 0 and 18446744073709551615"},
        {"{\"cwd\": \"x\"}", "not JSON"},
        {"limits { \"output\": \"1M\" }", "not JSON"},
        {"---\ncwd: x", "not YAML"},
        {"limits:\n  output: 1M", "not YAML"},
        {"command:\n  - ls", "not YAML"},
        {"[some.extension]: 1", "extensions, Any"},
        {"[example.com/some.Type] {}", "extensions, Any"},
    };
    AUTO_ARENA Arena arena = {0};
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_holds(refusal(&arena, cases[i][0]), cases[i][1]);
}

static void the_caret_stands_under_the_fault(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"cwd: 'x'\r\n  !\r\n", "a:2:3: ", "\n    !\n    ^"},
        {"\xef\xbb\xbf!", "a:1:1: ", "\n  !\n  ^"},
        {"\tcwd:\t'' !", "a:1:10: ", "\n      cwd:    '' !\n                 ^"},
        {"cwd: 'é日' !", "a:1:11: ", "\n  cwd: 'é日' !\n             ^"},
        {"cwd: '\x1b\xff' ! \r\xc2\x9b",
         "a:1:11: ", "\n  cwd: '\\x1b\\xff' ! \\r\\u009b\n                  ^"},
    };
    AUTO_ARENA Arena arena = {0};
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(
            refusal(&arena, cases[i][0]),
            arena_printf(&arena, "%sexpected a field name, found '!'%s", cases[i][1], cases[i][2]));
}

static void long_lines_names_and_words_fit(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    const char *wide = repeat(&arena, "é", 5000), *word = repeat(&arena, "x", 5000);
    const char *text = arena_printf(&arena, "cwd: '%s' %s # %s", wide, word, wide);
    const char *error = refusal_of(&arena, source_of(&arena, wide, text));
    assert_holds(error, "é:1:5009: unknown field 'xxx");
    assert_holds(error, arena_printf(&arena, "\n  ...%s' xxx", repeat(&arena, "é", 39)));
    assert_holds(error, arena_printf(&arena, "xxx...\n%*s^", 46, ""));
}

static void generated_text_is_not_quoted(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    TextSource *source = source_of(&arena, "--cwd", "cwd: '\\0'");
    source->generated = true;
    assert_string_equal(refusal_of(&arena, source), "--cwd: cwd cannot hold a NUL byte");
}

static void utf16_is_named(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    static const char texts[][5] = {"\xff\xfe#\0", "\xfe\xff\0#", "#\0 \0", "\0#\0 "};
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_string_equal(
            refusal_of(&arena, &(TextSource){.name = "a", .text = texts[i], .length = 4}),
            "a: the config is in UTF-16; save it as UTF-8");
}

static void size_is_limited(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    const char *text = repeat(&arena, " ", TEXT_MAX_SIZE + 1);
    parse(&arena, text + 1);
    Error err = refusal_as(&stockade__config__descriptor, source_of(&arena, "a", text));
    assert_int_equal(err.code, EFBIG);
    assert_string_equal(err.text, "a: the config is larger than the limit of 1 MiB");
}

static void nearest_words(void **state) {
    (void)state;
    static const char *const words[] = {"run", "start", "stop", "rm", "inspect", "max-output"};
    static const char *const cases[][2] = {
        {"rnu", "run"},      {"strat", "start"},           {"STOP", "stop"},
        {"insp", "inspect"}, {"max_output", "max-output"}, {"running", "run"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(text_nearest(cases[i][0], words, COUNT(words)), cases[i][1]);
    AUTO_ARENA Arena arena = {0};
    assert_null(text_nearest("", words, COUNT(words)));
    assert_null(text_nearest("ls", words, COUNT(words)));
    assert_null(text_nearest("banana", words, COUNT(words)));
    assert_null(text_nearest(repeat(&arena, "z", 1000), words, COUNT(words)));
    assert_null(text_nearest("run", NULL, 0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slips_are_explained),
        cmocka_unit_test(the_caret_stands_under_the_fault),
        cmocka_unit_test(long_lines_names_and_words_fit),
        cmocka_unit_test(generated_text_is_not_quoted),
        cmocka_unit_test(utf16_is_named),
        cmocka_unit_test(size_is_limited),
        cmocka_unit_test(nearest_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
