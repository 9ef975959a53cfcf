// Merging, origins and printing. tests/oracle covers the grammar.
#include "tests/unit/test_text.h"

#include <errno.h>

static const char *blame(const TextDocument *document, const void *value) {
    Error err = {.code = ENOENT, .text = "bad"};
    assert_int_equal(text_blame(document, value, &err), -1);
    assert_int_equal(err.code, ENOENT);
    return arena_strdup(document->arena, err.text);
}

static void an_empty_text_sets_nothing(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    TextDocument document = parse(&arena, "\xef\xbb\xbf# nothing\r\n");
    Error err;
    assert_int_equal(text_merge(&document, &(TextSource){.name = "none"}, &err), 0);
    assert_int_equal(protobuf_c_message_get_packed_size(document.message), 0);
    assert_null(text_source_of(&document, document.message));
}

static void later_texts_replace_append_and_merge(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    TextDocument document = parse(&arena, "cwd: 'a' command: 'a' skills { src: 'a' dst: 'a' }");
    merge(&document, "b", "cwd: 'b' command: 'b' skills { dst: 'b' }");
    const Stockade__Config *config = (Stockade__Config *)document.message;
    assert_string_equal(config->cwd, "b");
    assert_string_equal(config->command[1], "b");
    assert_null(config->command[2]);
    assert_string_equal(config->skills->src, "a");
    assert_string_equal(text_source_of(&document, &config->skills->src)->name, "a");
    assert_string_equal(text_source_of(&document, &config->skills->dst)->name, "b");
    assert_string_equal(text_source_of(&document, &config->cwd)->name, "b");
}

static void blame_tells_a_message_from_its_first_field(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    TextDocument document = parse(&arena, "\nmount { src: 'x' }\nmount: [{}, {}]");
    const Stockade__Config *config = (Stockade__Config *)document.message;
    assert_string_equal(blame(&document, config->mount[0]),
                        "a:2:1: bad\n  mount { src: 'x' }\n  ^");
    assert_holds(blame(&document, &config->mount[0]->src), "a:2:14: bad");
    assert_holds(blame(&document, config->mount[2]), "a:3:13: bad");
    assert_holds(blame(&document, &config->mount[2]), "a:3:13: bad");
    assert_string_equal(blame(&document, &config->mount[0]->dst), "bad");
    assert_string_equal(blame(&document, NULL), "bad");
}

static void blame_keeps_the_cause_and_the_caret_of_a_long_error(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    TextDocument document = parse(&arena, "cwd: 'x'");
    Error err;
    error_set(&err, EINVAL, "%s: the cause", repeat(&arena, "\x1b", 2000));
    text_blame(&document, &((Stockade__Config *)document.message)->cwd, &err);
    assert_holds(err.text, "\\x1b: the cause\n  cwd: 'x'\n       ^");
    assert_null(strchr(err.text, '\x1b'));
}

static void origins_follow_growing_arrays(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    TextDocument document = parse(&arena, "");
    Stockade__Config *config = (Stockade__Config *)document.message;
    const TextSource *sources[100] = {0};
    for (size_t i = 0; i < COUNT(sources); i++) {
        if (i % 3)
            sources[i] = merge(&document, "b", "command: 'merged' pass_env: 'other'");
        else
            ARENA_PUSH(&arena, config->command, config->n_command, "pushed");
        for (size_t j = 0; j <= i; j++)
            assert_ptr_equal(text_source_of(&document, &config->command[j]), sources[j]);
    }
}

static void every_value_of_a_large_text_has_its_origin(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    TextDocument document = parse(&arena, "");
    const TextSource *commands = merge(&document, "b", repeat(&arena, "command:''", 100000));
    const TextSource *mounts = merge(&document, "c", repeat(&arena, "mount{src:''}\n", 4096));
    const Stockade__Config *config = (Stockade__Config *)document.message;
    for (size_t i = 0; i < 100000; i++)
        assert_ptr_equal(text_source_of(&document, &config->command[i]), commands);
    for (size_t i = 0; i < 4096; i++) {
        assert_ptr_equal(text_source_of(&document, &config->mount[i]->src), mounts);
        assert_null(text_source_of(&document, &config->mount[i]->dst));
    }
    assert_holds(blame(&document, &config->command[99999]), "b:1:999999: bad");
}

static void printing_is_canonical(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    AUTO_BUFFER Buffer out = {0};
    text_print(&out,
               parse(&arena, "command: ['a', 'b'] limits <> mount { access: 1 src: 'x' }").message);
    assert_string_equal(out.data, "mount { src: \"x\" access: READ_ONLY }\nlimits {}\n"
                                  "command: \"a\"\ncommand: \"b\"\n");
}

static void quoted_text_stays_text(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    AUTO_BUFFER Buffer out = {0};
    text_quote(&out, "é\"\\\n\x1b\xff\xc2\x85'");
    assert_string_equal(out.data, "\"é\\\"\\\\\\n\\x1b\\xff\\u0085'\"");
    for (int byte = 1; byte < 256; byte++) {
        char text[] = {(char)byte, 'a', (char)byte, '0', (char)byte, '\0'};
        buffer_set_length(&out, 0);
        buffer_add_text(&out, "cwd: ");
        text_quote(&out, text);
        assert_string_equal(((Stockade__Config *)parse(&arena, out.data).message)->cwd, text);
    }
}

static void differences_name_each_field(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"cwd: 'a' mount { src: 'x' }", "mount < src: \"x\" > cwd: '\\x61'", ""},
        {"limits { output: '1M' } cwd: 'a'", "limits { output: '1G' }",
         "limits.output is \"1M\", not \"1G\"; cwd is \"a\", not unset"},
        {"", "network { mode: HOST }", "network.mode is unset, not HOST"},
        {"network {}", "", "network is {}, not unset"},
        {"mount { src: 'a' } mount { src: 'b' }", "mount { src: 'b' } mount { src: 'c' }",
         "mount has the extra { src: \"a\" }; mount lacks { src: \"c\" }"},
        {"command: ['a', 'b']", "command: ['b', 'a']", "command is in another order"},
        {"command: 'a'", "command: ['a', 'a']", "command lacks \"a\""},
        {"", "command: ['1', '2', '3', '4', '5', '6', '7']",
         "command lacks \"1\", \"2\", \"3\", \"4\", \"5\" and 2 more"},
    };
    AUTO_ARENA Arena arena = {0};
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_BUFFER Buffer out = {0};
        buffer_add_byte(&out, '>');
        text_differences(&out, parse(&arena, cases[i][0]).message,
                         parse(&arena, cases[i][1]).message);
        assert_string_equal(out.data + 1, cases[i][2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_text_sets_nothing),
        cmocka_unit_test(later_texts_replace_append_and_merge),
        cmocka_unit_test(blame_tells_a_message_from_its_first_field),
        cmocka_unit_test(blame_keeps_the_cause_and_the_caret_of_a_long_error),
        cmocka_unit_test(origins_follow_growing_arrays),
        cmocka_unit_test(every_value_of_a_large_text_has_its_origin),
        cmocka_unit_test(printing_is_canonical),
        cmocka_unit_test(quoted_text_stays_text),
        cmocka_unit_test(differences_name_each_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
