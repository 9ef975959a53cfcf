// The gateway's parsers and its system call filter. Nothing here touches a network.
#include "jail/gateway/dns.h"
#include "jail/gateway/head.h"
#include "jail/gateway/proxy.h"
#include "jail/gateway/refusal.h"
#include "jail/gateway/resolver.h"
#include "jail/kernel/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#undef fail // cmocka has one too
#include <cmocka.h>

#define BYTES(text) text, sizeof(text) - 1

// From a copy of the exact size, so that a sanitizer sees any read past the end.
static Head parse(const void *data, size_t length) {
    AUTO_FREE uint8_t *copy = xcalloc(length ? length : 1, 1);
    return head_parse(data ? memcpy(copy, data, length) : copy, length);
}

static void http_heads(void **state) {
    (void)state;
    static const struct {
        const char *text;
        HeadState state;
        const char *last_host;
    } cases[] = {
        {"GET / HTTP/1.1\r\nHost: A.test.:80\r\n\r\nbody", HEAD_COMPLETE, "a.test"},
        {"\r\n\nget\t/  http/1.0\nhOsT:\ta.test \n\n", HEAD_COMPLETE, "a.test"},
        {"GET / HTTP/1.1\r\nHost: [2001:DB8::0:1]:80\r\n\r\n", HEAD_COMPLETE, "2001:db8::1"},
        {"GET / HTTP/1.1\r\nX: a\r\n b\r\nHosts: b\r\nHost: a\r\n\r\n", HEAD_COMPLETE, "a"},
        {"GET http://a.test?x HTTP/1.0\r\n\r\n", HEAD_COMPLETE, "a.test"},
        {"GET http://a.test/\r\n", HEAD_COMPLETE, "a.test"},
        {"CONNECT a.test:443 HTTP/1.1\r\n\r\n", HEAD_COMPLETE, "a.test"},
        {"OPTIONS * HTTP/1.1\r\nHost:\r\n\r\n", HEAD_COMPLETE, NULL},
        {"GET key\r\n", HEAD_COMPLETE, NULL},
        {"{\"json\": 1}", HEAD_COMPLETE, NULL},
        {"GET / HTTP", HEAD_UNDECIDED, NULL},
        {"GET / HTTP/1.1\rHost: a\r\r", HEAD_INCOMPLETE, NULL},
        {"GET http://a.test/", HEAD_INCOMPLETE, NULL},
        {"GET / HTTP/1.1\r\n", HEAD_INCOMPLETE, NULL},
        {"PRI * HTTP/2.0\r\n", HEAD_HTTP2, NULL},
        {"GET / HTTP/1.1\r\nHost: a\r\nHost: a\r\n\r\n", HEAD_MALFORMED, NULL},
        {"GET / HTTP/1.1\r\nHost : a\r\n\r\n", HEAD_MALFORMED, NULL},
        {"GET / HTTP/1.1\r\n Host: a\r\n\r\n", HEAD_MALFORMED, NULL},
        {"GET / HTTP/1.1\r\nHost: a\r\n .b\r\n\r\n", HEAD_MALFORMED, NULL},
        {"GET / HTTP/1.1\r\nX: y\rHost: a\r\n\r\n", HEAD_MALFORMED, NULL},
        {"GET / HTTP/1.1\rHost: a\r\n\r\n", HEAD_MALFORMED, NULL},
        {"GET / HTTP/1.1\r\nHost: a b\r\n\r\n", HEAD_MALFORMED, NULL},
        {"GET / HTTP/1.1\r\nHost: a:1@b\r\n\r\n", HEAD_MALFORMED, NULL},
        {"GET / HTTP/1.1\r\nHost: 0x7f.1\r\n\r\n", HEAD_MALFORMED, NULL},
        {"GET http://a@b/ HTTP/1.1\r\n\r\n", HEAD_MALFORMED, NULL},
        {"GET @b/ HTTP/1.1\r\n\r\n", HEAD_MALFORMED, NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Head head = parse(cases[i].text, strlen(cases[i].text));
        if (head.state != cases[i].state)
            fail_msg("case %zu gave %d", i, head.state);
        if (head.state == HEAD_COMPLETE)
            assert_string_equal(head.host_count ? head.hosts[head.host_count - 1].text : "",
                                cases[i].last_host ? cases[i].last_host : "");
    }
}

static void a_full_buffer_always_decides(void **state) {
    (void)state;
    static const struct {
        const char *start;
        char filler;
        HeadState state;
    } cases[] = {{"", 'x', HEAD_COMPLETE},
                 {"SET key ", 'x', HEAD_COMPLETE},
                 {"", '\n', HEAD_MALFORMED},
                 {"GET ", ' ', HEAD_MALFORMED},
                 {"GET /", 'x', HEAD_MALFORMED},
                 {"GET / HTTP/1.1\r\nX: ", 'x', HEAD_MALFORMED},
                 {"\x16\x03\x01\xff\xff\x01", 'x', HEAD_MALFORMED}};
    static char text[HEAD_MAX_SIZE];
    for (size_t i = 0; i < COUNT(cases); i++) {
        memset(text, cases[i].filler, sizeof text);
        memcpy(text, cases[i].start, strlen(cases[i].start));
        if (parse(text, sizeof text).state != cases[i].state)
            fail_msg("case %zu", i);
    }
}

static void add_u16(Buffer *out, size_t value) {
    buffer_add(out, (uint8_t[]){(uint8_t)(value >> 8), (uint8_t)value}, 2);
}

// A ClientHello with the extensions, in records of at most `record_size` bytes.
static Buffer hello(const char *extensions, size_t length, size_t record_size) {
    AUTO_BUFFER Buffer message = {0};
    buffer_add(&message, BYTES("\x01\0"));
    add_u16(&message, 43 + length);
    buffer_add(&message, BYTES("\x03\x03thirty-two bytes that are random\0\0\x02\x13\x01\x01\0"));
    add_u16(&message, length);
    buffer_add(&message, extensions, length);
    Buffer records = {0};
    for (size_t at = 0; at < message.length; at += record_size) {
        size_t size = message.length - at < record_size ? message.length - at : record_size;
        buffer_add(&records, BYTES("\x16\x03\x01"));
        add_u16(&records, size);
        buffer_add(&records, message.data + at, size);
    }
    return records;
}

#define SERVER_NAME(six_bytes) "\0\0\0\x0b\0\x09\0\0\x06" six_bytes
#define OTHER_EXTENSION "\0\x15\0\x02\0\0"

static void a_hello_is_read_however_it_is_cut(void **state) {
    (void)state;
    for (size_t record_size = 1; record_size < 80; record_size++) {
        AUTO_BUFFER Buffer bytes = hello(BYTES(OTHER_EXTENSION SERVER_NAME("X.test")), record_size);
        for (size_t length = 0; length < bytes.length; length++)
            assert_int_equal(parse(bytes.data, length).state,
                             length < 6 ? HEAD_UNDECIDED : HEAD_INCOMPLETE);
        Head head = parse(bytes.data, bytes.length);
        assert_int_equal(head.state, HEAD_COMPLETE);
        assert_string_equal(head.hosts[0].text, "x.test");
    }
}

static void odd_hellos(void **state) {
    (void)state;
    static const struct {
        const char *extensions;
        size_t length;
        HeadState state;
    } cases[] = {
        {BYTES(OTHER_EXTENSION), HEAD_COMPLETE},
        {BYTES(SERVER_NAME("x.test") SERVER_NAME("y.test")), HEAD_MALFORMED},
        {BYTES(SERVER_NAME("x\0test")), HEAD_MALFORMED},
        {BYTES("\0\0\0\x0a\0\x08\0\0\x01x\0\0\x01y"), HEAD_MALFORMED},
        {BYTES("\0\x15\0\x09\0"), HEAD_MALFORMED},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_BUFFER Buffer bytes = hello(cases[i].extensions, cases[i].length, 1000);
        assert_int_equal(parse(bytes.data, bytes.length).state, cases[i].state);
    }
    AUTO_BUFFER Buffer old = hello(BYTES(SERVER_NAME("x.test")), 1000);
    old.data[1] = 0;
    assert_int_equal(parse(old.data, old.length).host_count, 1);
    assert_int_equal(parse(BYTES("\x15\x03\x01\0\x02\x01\x5a")).state, HEAD_MALFORMED);
    assert_int_equal(parse(BYTES("\x16\x03\x01\0\0\x16")).state, HEAD_MALFORMED);
    assert_int_equal(parse(BYTES("\x16\0\0\0\x03select")).state, HEAD_COMPLETE);
}

#define DNS_HEADER "id\x01\0\0\x01\0\0\0\0\0\0"

static void dns_queries(void **state) {
    (void)state;
    static const struct {
        const char *bytes;
        size_t length;
        DnsCode code;
    } cases[] = {
        {BYTES("short"), DNS_IGNORE},
        {BYTES("id\x81\0\0\x01\0\0\0\0\0\0\x01x\0\0\x01\0\x01"), DNS_IGNORE},
        {BYTES("id\x28\0\0\x01\0\0\0\0\0\0\x01x\0\0\x01\0\x01"), DNS_NOT_IMPLEMENTED},
        {BYTES(DNS_HEADER "\x01x\0\0\x01\0\x03"), DNS_NOT_IMPLEMENTED},
        {BYTES(DNS_HEADER "\xc0\x0c\0\x01\0\x01"), DNS_MALFORMED},
        {BYTES(DNS_HEADER "\x01x\0\0\x01\0"), DNS_MALFORMED},
        {BYTES(DNS_HEADER "\x3fx"), DNS_MALFORMED},
        {BYTES(DNS_HEADER "\x03x.y\0\0\x01\0\x01"), DNS_NO_SUCH_NAME},
        {BYTES(DNS_HEADER "\x03x\0y\0\0\x01\0\x01"), DNS_NO_SUCH_NAME},
        {BYTES(DNS_HEADER "\0\0\x01\0\x01"), DNS_NO_SUCH_NAME},
        {BYTES(DNS_HEADER "\x01X\x04test\0\0\x01\0\x01trailing"), DNS_OK},
    };
    DnsQuery query;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(dns_parse_query((const uint8_t *)cases[i].bytes, cases[i].length, &query),
                         cases[i].code);
    assert_string_equal(query.name.text, "x.test");
    static const char expected[] = "id\x81\x80\0\x01\0\x01\0\0\0\0\x01X\x04test\0\0\x01\0\x01"
                                   "\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\xc6\x13\0\x01";
    uint8_t reply[DNS_MAX_REPLY];
    assert_int_equal(dns_write_reply(&query, DNS_OK, &(Address)IPV4(198, 19, 0, 1), reply),
                     sizeof expected - 1);
    assert_memory_equal(reply, expected, sizeof expected - 1);
}

static void hosts_files(void **state) {
    (void)state;
    Addresses found = {0};
    hosts_file_find(BYTES("# 192.0.2.9 x\n\n192.0.2.8 xx #x\nbad x\n 192.0.2.1\ty X.\r\n::1 x"),
                    "x", &found);
    assert_int_equal(found.count, 2);
    assert_string_equal(address_text(&found.items[0]).text, "192.0.2.1");
    assert_string_equal(address_text(&found.items[1]).text, "::1");
}

static void proxy_exchanges(void **state) {
    (void)state;
    AUTO_BUFFER Buffer request = {0};
    proxy_write_request(&request, &(Proxy){.credentials = "me:pw"}, "::1", 22);
    assert_string_equal(request.data, "CONNECT [::1]:22 HTTP/1.1\r\nHost: [::1]:22\r\n"
                                      "Proxy-Authorization: Basic bWU6cHc=\r\n\r\n");
    static const char reply[] = "HTTP/1.0 200 OK\r\nX: y\r\n\r\nrest";
    size_t used = 0;
    for (size_t length = 0; length < 25; length++)
        assert_int_equal(proxy_parse_reply(reply, length, &used), 0);
    assert_int_equal(proxy_parse_reply(BYTES(reply), &used), 200);
    assert_string_equal(reply + used, "rest");
    assert_int_equal(proxy_parse_reply(BYTES("HTTP/1.1 407\n\n"), &used), 407);
    assert_int_equal(proxy_parse_reply(BYTES("SSH-2.0"), &used), -1);
}

static void a_report_is_checked_before_it_is_used(void **state) {
    (void)state;
    assert_true(refusal_is_valid(&(Refusal){.host = {"x.test"}}));
    assert_false(refusal_is_valid(&(Refusal){.host = {"x.test; reboot"}}));
    assert_false(refusal_is_valid(&(Refusal){.host = {"x.test"}, .cause = REFUSED_CAUSE_COUNT}));
    Refusal endless = {0};
    memset(endless.host.text, 'x', sizeof endless.host.text);
    assert_false(refusal_is_valid(&endless));
    assert_true(refusal_is_valid(&(Refusal){.cause = CAP_NAMES, .cap = 1}));
    assert_false(refusal_is_valid(&(Refusal){.cause = REFUSED_CAUSE_COUNT, .cap = 1}));
    assert_false(refusal_is_valid(&(Refusal){.host = {"x; y"}, .cause = CAP_NAMES, .cap = 1}));
}

static bool refused(long result) {
    return result == -1 && errno == EPERM;
}

static bool filter_holds(void) {
    Error err;
    pid_t self = getpid();
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && seccomp_apply_gateway(&err) == 0 &&
           socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0) >= 0 &&
           refused(open("/", O_RDONLY | O_CLOEXEC)) && refused(socket(AF_UNIX, SOCK_STREAM, 0)) &&
           refused(socket(AF_INET, SOCK_RAW, 0)) && refused(kill(self, 0)) &&
           refused(syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL)) &&
           refused(syscall(SYS_execve, "", NULL, NULL)) &&
           refused(syscall(SYS_mmap, NULL, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static void the_filter_leaves_only_internet_sockets(void **state) {
    (void)state;
    pid_t child = fork();
    if (child == 0)
        syscall(SYS_exit_group, !filter_holds());
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(http_heads),
        cmocka_unit_test(a_full_buffer_always_decides),
        cmocka_unit_test(a_hello_is_read_however_it_is_cut),
        cmocka_unit_test(odd_hellos),
        cmocka_unit_test(dns_queries),
        cmocka_unit_test(hosts_files),
        cmocka_unit_test(proxy_exchanges),
        cmocka_unit_test(a_report_is_checked_before_it_is_used),
        cmocka_unit_test(the_filter_leaves_only_internet_sockets),
    };
#ifdef EMULATED // QEMU loads no filter; test_seccomp_programs.c interprets it instead
    cmocka_set_skip_filter("the_filter_leaves_only_internet_sockets");
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
