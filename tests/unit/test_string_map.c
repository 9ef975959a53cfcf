#include "jail/base/string_map.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static void it_keeps_every_key_as_it_grows(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    Strings pairs = {0};
    for (int i = 0; i < 3000; i++)
        strings_add(&arena, &pairs, arena_printf(&arena, "k%d=%d", i % 2000, i));
    strings_add(&arena, &pairs, "k");
    StringMap map = string_map_of_pairs(&arena, pairs.items);
    assert_int_equal(map.count, 2000);
    for (size_t i = 1000; i < 3000; i++)
        assert_ptr_equal(string_map_get(&map, pairs.items[i], strcspn(pairs.items[i], "=")),
                         pairs.items[i]);
    assert_null(string_map_get(&map, "k", 1));
    assert_null(string_map_get(&(StringMap){0}, "k", 1));
}

static void the_nearest_folder_is_a_whole_name(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    StringMap map = string_map_of_pairs(&arena, (char *[]){"/a=", "/a/b=", NULL});
    assert_string_equal(string_map_get_nearest(&map, "/a/b"), "/a/b=");
    assert_string_equal(string_map_get_nearest(&map, "/a/b/c/d"), "/a/b=");
    assert_string_equal(string_map_get_nearest(&map, "/a/bc"), "/a=");
    assert_null(string_map_get_nearest(&map, "/ab"));
    string_map_put(&arena, &map, "/", 1, "root");
    assert_string_equal(string_map_get_nearest(&map, "/ab"), "root");
    assert_string_equal(string_map_get_nearest(&map, "/"), "root");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_keeps_every_key_as_it_grows),
                                       cmocka_unit_test(the_nearest_folder_is_a_whole_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
