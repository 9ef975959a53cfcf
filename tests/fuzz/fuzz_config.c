// A config, and each kind of string that one holds. The first byte chooses which.
#include "tests/fuzz/fuzz.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/config/config.h"
#include "jail/config/units.h"

#include <string.h>

static bool differ(const Config *before, const Config *after) {
    AUTO_BUFFER Buffer differences = {0};
    text_differences(&differences, &before->message->base, &after->message->base);
    REQUIRE(!strchr(buffer_text(&differences), '\n'));
    return differences.length;
}

static Config *reprinted(Arena *arena, const Config *config) {
    Error err;
    AUTO_BUFFER Buffer text = {0};
    text_print(&text, &config->message->base);
    Config *copy = config_new(arena);
    REQUIRE(config_add_text(copy, "copy", buffer_text(&text), false, &err) == 0);
    return copy;
}

static bool merge(Arena *arena, Config *config, Input text) {
    Error err = {0};
    TextSource *source = arena_alloc(arena, sizeof *source);
    *source = (TextSource){"input", "/", text.data, text.length, false};
    int status = text_merge(&config->document, source, &err);
    REQUIRE(!strchr(err.text, '\033')); // the error quotes the text to a terminal
    return succeeded(status, &err);
}

static bool merge_file(Arena *arena, Config *config, Input text) {
    Error err = {0};
    AUTO_CLOSE int file = memory_file(text);
    return succeeded(config_add_file(config, arena_printf(arena, "/dev/fd/%d", file), &err), &err);
}

// A text, then a file. A named jail stores its config as printed, and validates it at each start.
static void check_config(Arena *arena, Input input) {
    Error err = {0};
    Config *config = config_new(arena);
    if (!merge(arena, config, take_field(&input)))
        return;
    Config *before = reprinted(arena, config);
    if (input.length && !merge_file(arena, config, input))
        return;
    check_printing(arena, &config->message->base);
    REQUIRE(differ(before, config) == differ(config, before));
    Variables variables = {.name = "jail"};
    REQUIRE(variables_add(arena, &variables, "a=../b", &err) == 0);
    if (!succeeded(config_expand(config, "/home/user", &variables, &err), &err) ||
        !succeeded(config_validate(config, &err), &err))
        return;
    Config *stored = reprinted(arena, config);
    REQUIRE(config_validate(stored, &err) == 0 && !differ(config, stored));
    REQUIRE(stored->memory == config->memory && stored->timeout_ms == config->timeout_ms);
    config_use_store(config, "/store");
    for (size_t i = 0; i < config->mount_count; i++)
        REQUIRE(strcmp(path_normalize(arena, config->mounts[i].dst), config->mounts[i].dst) == 0);
}

static void check_unit(const char *text, int (*parse)(const char *, uint64_t *, Error *),
                       UnitsText (*print)(uint64_t)) {
    Error err = {0};
    uint64_t value = 0, again = 0;
    if (!succeeded(parse(text, &value, &err), &err))
        return;
    REQUIRE(value <= INT64_MAX || value == UNITS_UNLIMITED);
    REQUIRE(parse(print(value).text, &again, &err) == 0 && again == value);
}

static void check_units(Arena *arena, Input input) {
    const char *text = take_text(arena, &input);
    check_unit(text, units_parse_size, units_size_text);
    check_unit(text, units_parse_duration, units_duration_text);
}

// With the next two fields for {a} and {b}. NULL if it cannot be filled.
static char *fill(Arena *arena, const char *text, Input *input, Variables *variables) {
    Error err = {0};
    char *filled = NULL;
    for (const char *key = "ab"; *key; key++) {
        const char *pair = arena_printf(arena, "%c=%s", *key, take_text(arena, input));
        REQUIRE(variables_add(arena, variables, pair, &err) == 0);
    }
    return succeeded(template_fill_path(arena, text, variables, &filled, &err), &err) ? filled
                                                                                      : NULL;
}

// The number of components, and in the upper half the number of those that are "..".
static uint64_t shape_of(const char *path) {
    uint64_t shape = 0;
    for (size_t length;; path += length + 1) {
        length = strcspn(path, "/");
        shape += 1 + ((uint64_t)(length == 2 && strncmp(path, "..", 2) == 0) << 32);
        if (!path[length])
            return shape;
    }
}

static void check_template(Arena *arena, Input input) {
    Error err;
    Variables one = {0}, other = {0};
    const char *text = take_text(arena, &input);
    char *unquoted = NULL;
    REQUIRE(template_fill_path(arena, template_quote(arena, text), &one, &unquoted, &err) == 0);
    REQUIRE(strcmp(unquoted, text) == 0);
    const char *path = fill(arena, text, &input, &one);
    const char *other_path = fill(arena, text, &input, &other);
    if (!path || !other_path)
        return;
    REQUIRE(shape_of(path) == shape_of(text));
    char *name = NULL, *other_name = NULL;
    REQUIRE(template_fill_name(arena, text, &one, &name, &err) == 0);
    REQUIRE(template_fill_name(arena, text, &other, &other_name, &err) == 0);
    if (strcmp(path, other_path) != 0 && strcmp(name, other_name) != 0)
        return;
    for (size_t i = 0; i < one.values.count; i++) {
        const char *key = i ? "b" : "a";
        const char *used = strstr(text, i ? "{b}" : "{a}");
        if (used && used[3] != '}')
            REQUIRE(strcmp(string_map_get(&one.values, key, 1),
                           string_map_get(&other.values, key, 1)) == 0);
    }
}

static void check_network(Arena *arena, Input input) {
    Error err = {0};
    const char *text = take_text(arena, &input);
    Rule rule, again;
    if (succeeded(rule_parse(arena, text, &rule, &err), &err) && rule.kind == RULE_NAME) {
        REQUIRE(rule_parse(arena, endpoint_text(rule.name, rule.port).text, &again, &err) == 0);
        REQUIRE(again.kind == RULE_NAME && again.port == rule.port &&
                !strcmp(again.name, rule.name));
    }
    Name name;
    Address address;
    REQUIRE(!name_parse(text, strlen(text), &name) || !address_parse(text, strlen(text), &address));
    Proxy proxy;
    if (succeeded(proxy_parse(arena, text, &proxy, &err), &err))
        REQUIRE(proxy.port && (name_parse(proxy.host, strlen(proxy.host), &name) ||
                               address_parse(proxy.host, strlen(proxy.host), &address)));
}

void fuzz(Arena *arena, Input input) {
    char letter = take_byte(&input);
    if (letter == 'c')
        check_config(arena, input);
    else if (letter == 'u')
        check_units(arena, input);
    else if (letter == 't')
        check_template(arena, input);
    else if (letter == 'n')
        check_network(arena, input);
}
