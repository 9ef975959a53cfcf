// What reads a user's files: the edit matcher, the line diff, env files, and grep's look at its
// pattern. The first byte chooses which.
#include "tests/fuzz/fuzz.h"

#include "cli/env_file.h"

#include "jail/base/fd.h"
#include "jail/base/utf8.h"
#include "jail/files/pattern.h"
#include "jail/files/replace.h"
#include "jail/stage/lines.h"

#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

static bool holds(const Buffer *buffer, Input bytes) {
    return buffer->length == bytes.length &&
           memcmp(buffer_text(buffer), bytes.data, bytes.length) == 0;
}

static long replace(Input file, Input old, Input new, bool all, size_t limit, Buffer *out) {
    return replace_text((Bytes){file.data, file.length}, (Bytes){old.data, old.length},
                        (Bytes){new.data, new.length}, all, limit, out);
}

// Right for a file that is not UTF-16, if `old` is in it as given and it has no CR.
static long replace_plainly(Input file, Input old, Input new, Buffer *out) {
    long count = 0;
    for (size_t at = 0; at < file.length;) {
        bool found =
            file.length - at >= old.length && memcmp(file.data + at, old.data, old.length) == 0;
        buffer_add(out, found ? new.data : file.data + at, found ? new.length : 1);
        at += found ? old.length : 1;
        count += found;
    }
    return count;
}

static void check_replace(Input input) {
    enum { LIMIT = 8192 };
    Input old = take_field(&input), new = take_field(&input), file = input;
    if (!old.length)
        return;
    AUTO_BUFFER Buffer all = {0}, one = {0}, same = {0}, plain = {0};
    long count = replace(file, old, new, true, LIMIT, &all);
    REQUIRE(all.length <= LIMIT && (count > 0 || !all.length));
    if (replace(file, old, new, false, LIMIT, &one) == 1)
        REQUIRE(count == 1 && holds(&one, (Input){buffer_text(&all), all.length}));
    else
        REQUIRE(!one.length);
    REQUIRE(!replace(file, old, old, true, SIZE_MAX, &same) ? !count : count && holds(&same, file));
    if (count <= 0 || (uint8_t)file.data[0] >= 0xfe || memchr(file.data, '\r', file.length))
        return;
    long expected = replace_plainly(file, old, new, &plain);
    REQUIRE(expected ? count == expected && holds(&all, (Input){buffer_text(&plain), plain.length})
                     : memchr(old.data, '\r', old.length) != NULL);
}

static size_t longest_common(Arena *arena, const Lines *a, const Lines *b) {
    size_t *row = arena_alloc(arena, (b->count + 1) * sizeof *row);
    for (size_t x = 0; x < a->length; x += lines_length_at(a, x)) {
        for (size_t j = 0, y = 0, diagonal = 0; j < b->count; j++) {
            size_t above = row[j + 1], skipping = above > row[j] ? above : row[j];
            size_t length = lines_length_at(b, y);
            bool same =
                length == lines_length_at(a, x) && memcmp(a->text + x, b->text + y, length) == 0;
            row[j + 1] = same ? diagonal + 1 : skipping;
            diagonal = above;
            y += length;
        }
    }
    return row[b->count];
}

static size_t add_unmarked(Buffer *out, const Lines *lines, Input text) {
    size_t count = 0, offset = 0;
    for (size_t i = 0; i < lines->count; i++) {
        size_t length = lines_length_at(lines, offset);
        REQUIRE(length);
        buffer_add(out, text.data + offset, lines_is_changed(lines, i) ? 0 : length);
        count += !lines_is_changed(lines, i);
        offset += length;
    }
    REQUIRE(offset == text.length && count + lines->changed == lines->count);
    return count;
}

static void check_diff(Arena *arena, Input input) {
    Input first = take_field(&input);
    Lines before = lines_split(arena, first.data, first.length);
    Lines after = lines_split(arena, input.data, input.length);
    lines_compare(&before, &after);
    AUTO_BUFFER Buffer kept_before = {0}, kept_after = {0};
    size_t kept = add_unmarked(&kept_before, &before, first);
    REQUIRE(add_unmarked(&kept_after, &after, input) == kept);
    REQUIRE(holds(&kept_before, (Input){buffer_text(&kept_after), kept_after.length}));
    if (before.count + after.count <= 256)
        REQUIRE(kept == longest_common(arena, &before, &after));
}

static bool read_env(Arena *arena, Input text, Strings *env) {
    Error err = {0};
    AUTO_CLOSE int file = memory_file(text);
    EnvList list = {.arena = arena, .pairs = *env};
    int status = env_add_file(&list, arena_printf(arena, "/dev/fd/%d", file), &err);
    *env = list.pairs;
    return succeeded(status, &err);
}

// What was read can be written in the exact form and read again.
static void check_env(Arena *arena, Input input) {
    Strings env = {0}, again = {0};
    if (!read_env(arena, input, &env))
        return;
    AUTO_BUFFER Buffer exact = {0};
    buffer_add(&exact,
               "FIRST=", sizeof "FIRST="); // or the first key could pass for a byte order mark
    for (size_t i = 0; i < env.count; i++) {
        REQUIRE(strchr(env.items[i], '=') && env.items[i][0] != '=');
        buffer_add(&exact, env.items[i], strlen(env.items[i]) + 1);
    }
    REQUIRE(read_env(arena, (Input){exact.data, exact.length}, &again) &&
            again.count == env.count + 1);
    for (size_t i = 0; i < env.count; i++)
        REQUIRE(strcmp(env.items[i], again.items[i + 1]) == 0);
}

// grep passes over a line without the required text, so no match may lack it.
static void check_pattern(Arena *arena, Input input) {
    const char *pattern = take_text(arena, &input);
    int code = 0;
    size_t offset = 0;
    pcre2_code *compiled =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                      PCRE2_MULTILINE | PCRE2_UTF | PCRE2_UCP, &code, &offset, NULL);
    if (!compiled)
        return;
    AUTO_BUFFER Buffer required = {0};
    pattern_required_text(pattern, &required);
    bool stays = pattern_stays_in_line(pattern);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    pcre2_set_match_limit(limits, 1000);
    if (pcre2_match(compiled, (PCRE2_SPTR)input.data, input.length, 0, 0, match, limits) >= 0) {
        const size_t *ends = pcre2_get_ovector_pointer(match);
        REQUIRE(memmem(input.data, input.length, buffer_text(&required), required.length));
        REQUIRE(!stays || !memchr(input.data + ends[0], '\n', ends[1] - ends[0]));
    }
    pcre2_match_context_free(limits);
    pcre2_match_data_free(match);
    pcre2_code_free(compiled);
}

static void check_utf8(Input input) {
    AUTO_BUFFER Buffer repaired = {0};
    utf8_add_repaired(&repaired, input.data, input.length);
    REQUIRE(utf8_valid(buffer_text(&repaired), repaired.length));
    REQUIRE(utf8_valid(input.data, input.length) == holds(&repaired, input));
}

void fuzz(Arena *arena, Input input) {
    char letter = take_byte(&input);
    if (letter == 'r')
        check_replace(input);
    else if (letter == 'd')
        check_diff(arena, input);
    else if (letter == 'e')
        check_env(arena, input);
    else if (letter == 'p')
        check_pattern(arena, input);
    else if (letter == 'u')
        check_utf8(input);
}
