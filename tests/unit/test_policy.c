// Rules and what they let through. Nothing here touches a network.
#include "jail/plan/policy.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#undef fail // cmocka has one too
#include <cmocka.h>

static Arena arena;

static Rules rules(const char *words) {
    Rules list = {0};
    for (char *rest = arena_strdup(&arena, words), *word; (word = strtok_r(rest, " ", &rest));) {
        Rule rule;
        Error err;
        if (rule_parse(&arena, word, &rule, &err) < 0)
            fail_msg("%s", err.text);
        ARENA_PUSH(&arena, list.items, list.count, rule);
    }
    return list;
}

static Address address(const char *text) {
    Address parsed;
    assert_true(address_parse(text, strlen(text), &parsed));
    return parsed;
}

static void malformed_rules_name_their_fault(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "neither"},
        {"https://me@example.com:8443/x?y", "write \"example.com:8443\""},
        {"file:///x", "not a URL"},
        {"example.com/x", "no path"},
        {"example.com:", "1 to 65535"},
        {"example.com:65536", "1 to 65535"},
        {"example.com:4294967376", "1 to 65535"},
        {"example.com:+80", "1 to 65535"},
        {"a.*.com", "whole first label"},
        {"*example.com", "whole first label"},
        {"*.", "neither"},
        {".example.com", "*.example.com"},
        {"a..com", "neither"},
        {"a.com..", "neither"},
        {"a.com,b.com", "neither"},
        {"b\xc3\xbc.example", "ASCII"},
        {"0x7f.1", "neither"},
        {"0X7F000001", "neither"},
        {"2130706433", "neither"},
        {"0177.0.0.1", "neither"},
        {"127.1", "neither"},
        {"[example.com]", "neither"},
        {"[::1", "neither"},
        {"[::1]x", "neither"},
        {"fe80::1%eth0", "neither"},
        {"192.0.2.0/33", "0 to 32"},
        {"192.0.2.0/", "0 to 32"},
        {"::/129", "0 to 128"},
        {"192.0.2.9/24", "192.0.2.0/24"},
        {"a123456789012345678901234567890123456789012345678901234567890123.com", "neither"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Rule rule;
        Error err = {0};
        if (rule_parse(&arena, cases[i][0], &rule, &err) == 0 || !strstr(err.text, cases[i][1]))
            fail_msg("%s gave \"%s\"", cases[i][0], err.text);
    }
}

static void names_and_ports(void **state) {
    (void)state;
    static const struct {
        const char *allow, *deny, *name;
        uint16_t port;
        Verdict expected;
    } cases[] = {
        {"", "", "a.test", 0, VERDICT_NO_RULE},
        {"A.Test.", "", "a.test", 443, VERDICT_ALLOWED},
        {"a.test", "", "a.test", 22, VERDICT_NO_RULE},
        {"a.test:22", "", "a.test", 80, VERDICT_NO_RULE},
        {"a.test:22", "", "a.test", 0, VERDICT_ALLOWED},
        {"a.test", "", "a.test.other", 80, VERDICT_NO_RULE},
        {"*.a.test", "", "a.test", 80, VERDICT_NO_RULE},
        {"*.a.test", "", "xa.test", 80, VERDICT_NO_RULE},
        {"*.a.test", "", "x.y.a.test", 80, VERDICT_ALLOWED},
        {"*:22", "", "a.test", 22, VERDICT_ALLOWED},
        {"0.0.0.0/0", "", "a.test", 0, VERDICT_NO_RULE},
        {"a.test:22", "*.test", "a.test", 22, VERDICT_DENIED},
        {"a.test", "*:80", "a.test", 80, VERDICT_DENIED},
        {"a.test", "*:80", "a.test", 0, VERDICT_ALLOWED},
        {"a.test", "*:80 a.test:443", "a.test", 0, VERDICT_DENIED},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Policy policy = {.allow = rules(cases[i].allow), .deny = rules(cases[i].deny)};
        if (policy_name(&policy, cases[i].name, cases[i].port) != cases[i].expected)
            fail_msg("case %zu", i);
    }
}

static void no_wide_rule_opens_an_address_that_is_not_public(void **state) {
    (void)state;
    static const char closed[] =
        "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.9 168.63.129.16 "
        "169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.192 192.168.1.1 198.18.0.1 224.0.0.1 "
        "255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 ::ffff:7f00:1 ::ffff:0:7f00:1 "
        "64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2002:c0a8:101::1 2001:0:1::1 fc00::1 "
        "fd00:ec2::254 fe80::1 fec0::1 ff02::1";
    static const char open[] =
        "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 "
        "172.32.0.0 203.0.113.7 2001:db8::1 64:ff9b::cb00:7107 2002:cb00:7107::";
    Policy wide = {.allow = rules("* 0.0.0.0/0 128.0.0.0/1 ::/0 64:ff9b::/96 2002::/16")};
    Rules refused = rules(closed), allowed = rules(open);
    for (Origin origin = ORIGIN_LITERAL; origin <= ORIGIN_RESOLVED; origin++) {
        for (size_t i = 0; i < refused.count; i++)
            if (policy_address(&wide, &refused.items[i].range.base, 80, origin, false) !=
                VERDICT_NOT_PUBLIC)
                fail_msg("%s", address_text(&refused.items[i].range.base).text);
        for (size_t i = 0; i < allowed.count; i++)
            if (policy_address(&wide, &allowed.items[i].range.base, 80, origin, false))
                fail_msg("%s", address_text(&allowed.items[i].range.base).text);
    }
}

static void addresses_and_ranges(void **state) {
    (void)state;
    static const struct {
        const char *allow, *deny, *address;
        Origin origin;
        bool is_own;
        Verdict expected;
    } cases[] = {
        {"a.test", "", "203.0.113.7", ORIGIN_LITERAL, false, VERDICT_NO_RULE},
        {"a.test", "", "203.0.113.7", ORIGIN_RESOLVED, false, VERDICT_ALLOWED},
        {"a.test", "", "203.0.113.7", ORIGIN_RESOLVED, true, VERDICT_NOT_PUBLIC},
        {"a.test", "", "10.0.0.1", ORIGIN_HOST_ENTRY, true, VERDICT_ALLOWED},
        {"a.test", "10.0.0.0/8", "10.0.0.1", ORIGIN_HOST_ENTRY, false, VERDICT_DENIED},
        {"10.0.0.0/8", "", "10.0.0.1", ORIGIN_RESOLVED, false, VERDICT_ALLOWED},
        {"10.0.0.0/8:22", "", "10.0.0.1", ORIGIN_RESOLVED, false, VERDICT_NOT_PUBLIC},
        {"10.0.0.0/8", "", "10.0.0.1", ORIGIN_LITERAL, true, VERDICT_NOT_PUBLIC},
        {"10.0.0.1", "", "10.0.0.1", ORIGIN_LITERAL, true, VERDICT_ALLOWED},
        {"127.0.0.0/8", "", "127.0.0.2", ORIGIN_RESOLVED, true, VERDICT_ALLOWED},
        {"::ffff:10.0.0.0/104", "", "10.0.0.1", ORIGIN_LITERAL, false, VERDICT_ALLOWED},
        {"::/0", "", "203.0.113.7", ORIGIN_LITERAL, false, VERDICT_NO_RULE},
        {"203.0.113.0/29", "", "203.0.113.7", ORIGIN_LITERAL, false, VERDICT_ALLOWED},
        {"203.0.113.0/29", "", "203.0.113.8", ORIGIN_LITERAL, false, VERDICT_NO_RULE},
        {"[fd00::]/8:80", "", "fd00::1", ORIGIN_LITERAL, false, VERDICT_ALLOWED},
        {"fd00::/8:80", "", "fd00::1", ORIGIN_LITERAL, false, VERDICT_ALLOWED},
        {"[fd00::1]", "", "fd00::1", ORIGIN_LITERAL, false, VERDICT_ALLOWED},
        {"*", "203.0.113.7", "64:ff9b::cb00:7107", ORIGIN_RESOLVED, false, VERDICT_DENIED},
        {"*", "203.0.113.7", "2002:cb00:7107::1", ORIGIN_LITERAL, false, VERDICT_DENIED},
        {"*", "203.0.113.7:443", "203.0.113.7", ORIGIN_LITERAL, false, VERDICT_ALLOWED},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Policy policy = {.allow = rules(cases[i].allow), .deny = rules(cases[i].deny)};
        Address parsed = address(cases[i].address);
        if (policy_address(&policy, &parsed, 80, cases[i].origin, cases[i].is_own) !=
            cases[i].expected)
            fail_msg("case %zu", i);
    }
}

static void proxies(void **state) {
    (void)state;
    static const char *const bad[] = {"",
                                      "p.test",
                                      "https://p.test:1",
                                      "p.test:1/x",
                                      "me@p.test:1",
                                      "a:%4@p.test:1",
                                      "a:%00@p.test:1",
                                      "*:1"};
    Proxy proxy;
    Error err;
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_int_equal(proxy_parse(&arena, bad[i], &proxy, &err), -1);
    assert_int_equal(proxy_parse(&arena, "HTTP://me:a%20@b@[::1]:3128/", &proxy, &err), 0);
    assert_string_equal(proxy.host, "::1");
    assert_string_equal(proxy.credentials, "me:a @b");
    assert_int_equal(proxy.port, 3128);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(malformed_rules_name_their_fault),
        cmocka_unit_test(names_and_ports),
        cmocka_unit_test(no_wide_rule_opens_an_address_that_is_not_public),
        cmocka_unit_test(addresses_and_ranges),
        cmocka_unit_test(proxies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
