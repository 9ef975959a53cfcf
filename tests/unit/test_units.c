#include "jail/config/units.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#undef fail
#include <cmocka.h>

#define SECOND UINT64_C(1000000)

typedef int Parse(const char *text, uint64_t *value, Error *err);

static void parses(Parse *parse, const char *text, uint64_t expected) {
    uint64_t value = 0;
    Error err;
    if (parse(text, &value, &err) < 0)
        fail_msg("%s", err.text);
    assert_int_equal(value, expected);
}

static void refuses(Parse *parse, const char *text, const char *cause) {
    uint64_t value = 42;
    Error err;
    assert_int_equal(parse(text, &value, &err), -1);
    assert_int_equal(err.code, EINVAL);
    assert_int_equal(value, 42);
    if (!strstr(err.text, text) || !strstr(err.text, cause) || !strstr(err.text, "write it like"))
        fail_msg("%s", err.text);
}

static void sizes(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {
        {"512M", 512 << 20},
        {"512 MiB", 512 << 20},
        {"512mb", 512 << 20},
        {" 512Mi ", 512 << 20},
        {"1.5g", 3 << 29},
        {".5k", 512},
        {"4096", 4096},
        {"010", 10},
        {"10 bytes", 10},
        {"0", 0},
        {"2T", UINT64_C(2) << 40},
        {"8191P", UINT64_C(8191) << 50},
        {"1.1K", 1127},
        {"0.000000000000000000000000000001K", 1},
        {"1.000000000000000000000000000000K", 1024},
        {"9007199254740993", 9007199254740993},
        {"9223372036854775807", INT64_MAX},
        {"Unlimited ", UNITS_UNLIMITED},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        parses(units_parse_size, cases[i].text, cases[i].bytes);
}

static void bad_sizes(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "number is missing"},
        {"M", "number is missing"},
        {".", "number is missing"},
        {"unlimitedx", "number is missing"},
        {"-1", "negative"},
        {"1,5G", "comma"},
        {"1,000", "comma"},
        {"1 000", "one number"},
        {"1G 512M", "one number"},
        {"1.2.3", "one number"},
        {"5X", "unit"},
        {"1e3", "unit"},
        {"0x10", "unit"},
        {"50%", "unit"},
        {"1.5", "whole number"},
        {"8192P", "too large"},
        {"16384P", "too large"},
        {"8191.99999999999999999999P", "too large"},
        {"9223372036854775808", "too large"},
        {"18446744073709551615", "too large"},
        {"18446744073709551616", "too large"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        refuses(units_parse_size, cases[i][0], cases[i][1]);
}

static void durations(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint64_t microseconds;
    } cases[] = {
        {"90s", 90 * SECOND},      {"1h30m", 5400 * SECOND},
        {"1h 30m", 5400 * SECOND}, {"1.5 min", 90 * SECOND},
        {"250ms", 250000},         {"100us", 100},
        {"100\u00b5s", 100},       {"2 days", 172800 * SECOND},
        {"30", 30 * SECOND},       {"0.1", 100000},
        {"1.1s", 1100000},         {"0", 0},
        {"0.0000001", 1},          {"1 Hour 1 Second", 3601 * SECOND},
        {"3 milliseconds", 3000},  {"unlimited", UNITS_UNLIMITED},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        parses(units_parse_duration, cases[i].text, cases[i].microseconds);
}

static void bad_durations(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "number is missing"},
        {"soon", "number is missing"},
        {"-1s", "negative"},
        {"1h -1m", "negative"},
        {"1,5h", "comma"},
        {"1h30", "needs a unit"},
        {"1 30s", "needs a unit"},
        {"1:30", "unit"},
        {"1 month", "unit"},
        {"1s1s", "large to small"},
        {"30m1h", "large to small"},
        {"106751992d", "too large"},
        {"106751991d 5h", "too large"},
        {"1s 18446744073709551615us", "too large"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        refuses(units_parse_duration, cases[i][0], cases[i][1]);
}

static void errors_hold_no_control_characters(void **state) {
    (void)state;
    uint64_t value = 0;
    Error err;
    assert_int_equal(units_parse_size("1\x1b[2J\n", &value, &err), -1);
    assert_non_null(strstr(err.text, "\"1\\x1b[2J\\n\" is not a size"));
}

static void spellings_parse_back(void **state) {
    (void)state;
    assert_string_equal(units_size_text(512 << 20).text, "512M");
    assert_string_equal(units_size_text(1025).text, "1025");
    assert_string_equal(units_size_text(UNITS_UNLIMITED).text, "unlimited");
    assert_string_equal(units_duration_text(5400 * SECOND).text, "1h30m");
    assert_string_equal(units_duration_text(1500000).text, "1500ms");
    assert_string_equal(units_duration_text(UNITS_UNLIMITED).text, "unlimited");
    uint64_t seed = 1;
    for (unsigned i = 0; i < 4096; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        uint64_t value = (seed >> i % 64 << i / 64) & INT64_MAX;
        parses(units_parse_size, units_size_text(value).text, value);
        parses(units_parse_duration, units_duration_text(value).text, value);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes),
        cmocka_unit_test(bad_sizes),
        cmocka_unit_test(durations),
        cmocka_unit_test(bad_durations),
        cmocka_unit_test(errors_hold_no_control_characters),
        cmocka_unit_test(spellings_parse_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
