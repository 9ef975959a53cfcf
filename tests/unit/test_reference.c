#include "jail/image/reference.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#undef fail
#include <cmocka.h>

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static ImageReference parse(Arena *arena, const char *text) {
    ImageReference reference;
    Error err;
    if (image_reference_parse(arena, text, "/home/me", &reference, &err) < 0)
        fail_msg("%s", err.text);
    return reference;
}

static void each_reference_has_one_spelling(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    const char *hub = parse(&arena, "debian").registry;
    // A name that starts with a slash is on the default registry.
    static const char *const cases[][2] = {
        {"debian", "/library/debian:latest"},
        {"python:3.11-slim", "/library/python:3.11-slim"},
        {"docker://debian:12", "/library/debian:12"},
        {"me/tool", "/me/tool:latest"},
        {"localhost", "/library/localhost:latest"},
        {"example.com:5000", "/library/example.com:5000"},
        {"a__b/c---d.e_f:_X.y-1", "/a__b/c---d.e_f:_X.y-1"},
        {"debian:12@sha256:" HEX, "/library/debian@sha256:" HEX},
        {"localhost/a", "localhost/a:latest"},
        {"host:5000/a", "host:5000/a:latest"},
        {"Host/a", "Host/a:latest"},
        {"Registry.Example.com/a/b/c:T", "registry.example.com/a/b/c:T"},
        {"[::1]:5000/a:1", "[::1]:5000/a:1"},
        {"[::1]/a", "[::1]/a:latest"},
        {"oci:dir", "oci:/home/me/dir"},
        {"oci:../my dir/:v1", "oci:/home/my dir:v1"},
        {"oci:/x:example.com/a:1", "oci:/x:example.com/a:1"},
        {"oci-archive:./a.tar", "oci-archive:/home/me/a.tar"},
        {"docker-archive:/a.tgz:debian:12", "docker-archive:/a.tgz:debian:12"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *name = parse(&arena, cases[i][0]).name;
        const char *registry = *cases[i][1] == '/' ? hub : "";
        assert_string_equal(name, arena_printf(&arena, "%s%s", registry, cases[i][1]));
        assert_string_equal(parse(&arena, name).name, name);
    }
}

static void the_default_registry_has_three_names(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    ImageReference plain = parse(&arena, "debian");
    assert_string_equal(plain.server, arena_printf(&arena, "registry-1.%s", plain.registry));
    const char *names[] = {plain.registry, plain.server,
                           arena_printf(&arena, "index.%s", plain.registry)};
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *text = arena_printf(&arena, "%s/debian", names[i]);
        assert_string_equal(parse(&arena, text).name, plain.name);
    }
    const char *key = image_registry_docker_key(plain.registry);
    assert_string_equal(key, arena_printf(&arena, "https://%s/v1/", names[2]));
    assert_string_equal(image_registry_of_key(&arena, key), plain.registry);
    assert_string_equal(image_registry_of_key(&arena, "http://a.test:1/v2"), "a.test:1");
    assert_string_equal(image_registry_docker_key("a.test"), "a.test");
}

static void the_parts_are_told_apart(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    ImageReference remote = parse(&arena, "a.test:1/b/c:d@sha256:" HEX);
    assert_int_equal(remote.source, IMAGE_REGISTRY);
    assert_string_equal(remote.server, "a.test:1");
    assert_string_equal(remote.repository, "b/c");
    assert_string_equal(image_digest_hex(remote.digest), HEX);
    assert_null(remote.tag);
    ImageReference local = parse(&arena, "oci-archive:a:b:c");
    assert_int_equal(local.source, IMAGE_OCI_ARCHIVE);
    assert_string_equal(local.path, "/home/me/a");
    assert_string_equal(local.tag, "b:c");
}

static void a_refusal_names_the_cause(void **state) {
    (void)state;
    AUTO_ARENA Arena arena = {0};
    const char *const cases[][2] = {
        {"", "empty"},
        {"Debian", "lowercase"},
        {"a.test/A", "lowercase"},
        {"a/../b", "a name is"},
        {"a//b", "a name is"},
        {"a/", "a name is"},
        {"a___b", "a name is"},
        {"a.-b", "a name is"},
        {"a b", "a name is"},
        {"a.test/b?c", "a name is"},
        {"a:", "a tag is"},
        {"a:-b", "a tag is"},
        {"a:b:c", "a tag is"},
        {arena_printf(&arena, "a:%0129d", 0), "a tag is"},
        {arena_printf(&arena, "a.test/%0256d", 0), "longer"},
        {"a@sha256:12", "a digest is"},
        {"a@sha512:" HEX HEX, "a digest is"},
        {HEX, "needs its image's name"},
        {"sha256:" HEX, "needs its image's name"},
        {"-a.test/b", "HOST:PORT"},
        {"a..test/b", "HOST:PORT"},
        {"a.test:/b", "HOST:PORT"},
        {"a.test:65536/b", "HOST:PORT"},
        {"a.test#.b/c", "HOST:PORT"},
        {"[::g]/b", "HOST:PORT"},
        {"[::1]x/b", "HOST:PORT"},
        {"https://a.test/b", "scheme"},
        {"me:hunter2@a.test/b", "auth file"},
        {"./image.tar", "before a path"},
        {"a\n", "control character"},
        {"oci:", "path is missing"},
        {"oci:/a:", "no tag"},
        {"oci:relative", "has a colon"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        ImageReference reference;
        Error err = {0};
        if (image_reference_parse(&arena, cases[i][0], "/a:b", &reference, &err) == 0 ||
            !strstr(err.text, cases[i][1]) || strstr(err.text, "hunter2"))
            fail_msg("%s: %s", cases[i][0], err.text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_reference_has_one_spelling),
        cmocka_unit_test(the_default_registry_has_three_names),
        cmocka_unit_test(the_parts_are_told_apart),
        cmocka_unit_test(a_refusal_names_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
