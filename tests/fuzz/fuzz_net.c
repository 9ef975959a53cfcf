// What the gateway reads. The first byte chooses the parser.
#include "tests/fuzz/fuzz.h"

#include "jail/gateway/dns.h"
#include "jail/gateway/head.h"
#include "jail/gateway/proxy.h"
#include "jail/gateway/refusal.h"
#include "jail/gateway/resolver.h"

#include <string.h>

// The supervisor takes a gateway's word for a host only in these forms.
static void check_host(const Name *host) {
    REQUIRE(refusal_is_valid(&(Refusal){.host = *host}));
    Head again = {0};
    REQUIRE(head_add_host(&again, host->text, strlen(host->text)));
    REQUIRE(strcmp(again.hosts[0].text, host->text) == 0);
}

static Head head_of_start(Input input, size_t length) {
    AUTO_FREE uint8_t *start = xrealloc(NULL, length);
    return head_parse(memcpy(start, input.data, length), length);
}

static bool is_verdict(HeadState state) {
    return state != HEAD_UNDECIDED && state != HEAD_INCOMPLETE;
}

// However the bytes are split, the first verdict is that of the whole.
static void check_head(Input input) {
    Head whole = head_parse((const uint8_t *)input.data, input.length);
    REQUIRE(input.length < HEAD_MAX_SIZE || is_verdict(whole.state));
    for (size_t i = 0; i < whole.host_count; i++)
        check_host(&whole.hosts[i]);
    for (size_t length = 1; length < input.length; length += 1 + length / 32) {
        Head start = head_of_start(input, length);
        REQUIRE(start.state == HEAD_UNDECIDED || whole.state != HEAD_UNDECIDED);
        if (!is_verdict(start.state))
            continue;
        REQUIRE(start.state == whole.state && start.host_count == whole.host_count);
        for (size_t i = 0; i < whole.host_count; i++)
            REQUIRE(strcmp(start.hosts[i].text, whole.hosts[i].text) == 0);
    }
}

// Repeats the last byte until the head is as large as one can be.
static void check_full_head(Input input) {
    if (!input.length || input.length > HEAD_MAX_SIZE)
        return;
    AUTO_FREE uint8_t *full = xrealloc(NULL, HEAD_MAX_SIZE);
    memset(full, input.data[input.length - 1], HEAD_MAX_SIZE);
    REQUIRE(is_verdict(head_parse(memcpy(full, input.data, input.length), HEAD_MAX_SIZE).state));
}

static void check_dns(Input input) {
    DnsQuery query, echoed;
    DnsCode code = dns_parse_query((const uint8_t *)input.data, input.length, &query);
    if (code == DNS_IGNORE)
        return;
    uint8_t reply[DNS_MAX_REPLY];
    Address answer = SYNTHETIC_BASE;
    size_t length = dns_write_reply(&query, code, code == DNS_OK ? &answer : NULL, reply);
    REQUIRE(length <= input.length + 16 && memcmp(reply, input.data, 2) == 0);
    REQUIRE(dns_parse_query(reply, length, &echoed) == DNS_IGNORE);
    if (code != DNS_OK)
        return;
    check_host(&query.name);
    reply[2] &= 0x7f; // makes it a query again
    REQUIRE(dns_parse_query(reply, length, &echoed) == DNS_OK);
    REQUIRE(echoed.type == query.type && strcmp(echoed.name.text, query.name.text) == 0);
}

static void check_proxy_reply(Input input) {
    size_t used = 0, start_used = 0;
    int status = proxy_parse_reply(input.data, input.length, &used);
    REQUIRE(status >= -1 && status <= 999 && used <= input.length && (status > 0) == (used > 0));
    for (size_t length = 0; length < input.length && length < PROXY_MAX_REPLY;
         length += 1 + length / 32) {
        int early = proxy_parse_reply(input.data, length, &start_used);
        REQUIRE(early ? early == status && start_used == used : !used || length < used);
    }
}

static void check_hosts_file(Input input) {
    Addresses found = {0};
    hosts_file_find(input.data, input.length, "a.test", &found);
    for (size_t i = 0; i < found.count; i++) {
        AddressText printed = address_text(&found.items[i]);
        Address again;
        REQUIRE(address_parse(printed.text, strlen(printed.text), &again));
        REQUIRE(address_equal(&again, &found.items[i]));
    }
}

// It goes into a log and onto a terminal.
static void check_refusal(Input input) {
    Refusal refusal = {0};
    memcpy(&refusal, input.data, input.length < sizeof refusal ? input.length : sizeof refusal);
    if (!refusal_is_valid(&refusal))
        return;
    AUTO_BUFFER Buffer text = {0};
    refusal_describe(&text, &refusal);
    buffer_printf(&text, "%s", refusal_remedy(&refusal).text);
    for (size_t i = 0; i < text.length; i++)
        REQUIRE(text.data[i] >= ' ' && text.data[i] <= '~');
}

void fuzz(Arena *arena, Input input) {
    (void)arena;
    static const struct {
        char letter;
        void (*check)(Input input);
    } parts[] = {{'h', check_head},        {'H', check_full_head},  {'d', check_dns},
                 {'p', check_proxy_reply}, {'f', check_hosts_file}, {'r', check_refusal}};
    char letter = take_byte(&input);
    for (size_t i = 0; i < COUNT(parts); i++)
        if (parts[i].letter == letter)
            parts[i].check(input);
}
