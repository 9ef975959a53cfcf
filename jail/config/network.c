#include "jail/config/network.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define RULE_FORMS                                                                                 \
    "write HOST or HOST:PORT, as in example.com, *.example.com, db.example.com:5432, "             \
    "192.0.2.0/24, [2001:db8::1]:22 or *"

static bool decimal_parse(const char *text, size_t length, unsigned most, unsigned *value) {
    *value = 0;
    for (size_t i = 0; i < length; i++) {
        if (!isdigit((unsigned char)text[i]) || *value > most)
            return false;
        *value = *value * 10 + (unsigned)(text[i] - '0');
    }
    return length && *value <= most;
}

bool port_parse(const char *text, size_t length, uint16_t *port) {
    unsigned value = 0;
    if (!decimal_parse(text, length, UINT16_MAX, &value) || !value)
        return false;
    *port = (uint16_t)value;
    return true;
}

Endpoint endpoint_text(const char *host, uint16_t port) {
    Endpoint out;
    if (!port)
        (void)snprintf(out.text, sizeof out.text, "%s", host);
    else if (strchr(host, ':'))
        (void)snprintf(out.text, sizeof out.text, "[%s]:%u", host, port);
    else
        (void)snprintf(out.text, sizeof out.text, "%s:%u", host, port);
    return out;
}

// Cuts the port off `text`, and the brackets out of it: both [::/0]:22 and [::]/0:22 give ::/0.
static int cut_port(char *text, uint16_t *port, Error *err) {
    char *close = text[0] == '[' ? strchr(text, ']') : NULL;
    char *slash = strchr(text, '/');
    char *colon = strchr(close ? close : slash ? slash : text, ':');
    *port = 0;
    if (colon && (close || slash || !strchr(colon + 1, ':'))) {
        if (!port_parse(colon + 1, strlen(colon + 1), port))
            return fail(err, EINVAL, "a port is a number from 1 to 65535");
        *colon = '\0';
    }
    if (close && memchr(text, ':', (size_t)(close - text)) && (!close[1] || close[1] == '/')) {
        memmove(close, close + 1, strlen(close));
        memmove(text, text + 1, strlen(text));
    }
    return 0;
}

static int parse_prefix(const char *text, const char *slash, Range *range, Error *err) {
    unsigned skipped = strchr(text, ':') ? 0 : IPV4_PREFIX, prefix = 0;
    if (!decimal_parse(slash + 1, strlen(slash + 1), ADDRESS_BITS - skipped, &prefix))
        return fail(err, EINVAL, "the length after \"/\" is a number from 0 to %u",
                    ADDRESS_BITS - skipped);
    range->prefix = (uint8_t)(skipped + prefix);
    Address first = range->base;
    for (unsigned bit = range->prefix; bit < ADDRESS_BITS; bit++)
        first.bytes[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
    if (!address_equal(&first, &range->base))
        return fail(err, EINVAL, "a range starts at its first address, here %s/%u",
                    address_text(&first).text, prefix);
    return 0;
}

static int parse_host(Arena *arena, const char *text, Rule *rule, Error *err) {
    const char *slash = strchrnul(text, '/');
    if (strcmp(text, "*") == 0) {
        rule->kind = RULE_ANY;
        return 0;
    }
    if (address_parse(text, (size_t)(slash - text), &rule->range.base)) {
        rule->kind = RULE_RANGE;
        rule->range.prefix = ADDRESS_BITS;
        return *slash ? parse_prefix(text, slash, &rule->range, err) : 0;
    }
    rule->kind = strncmp(text, "*.", 2) == 0 ? RULE_SUBDOMAINS : RULE_NAME;
    const char *start = rule->kind == RULE_SUBDOMAINS ? text + 2 : text;
    Name name;
    if (*slash)
        return fail(err, EINVAL, "a rule has no path");
    if (strchr(start, '*'))
        return fail(err, EINVAL, "\"*\" stands alone or as the whole first label");
    if (!name_parse(start, strlen(start), &name))
        return fail(err, EINVAL, "it is neither an ASCII host name nor an address");
    rule->name = arena_strdup(arena, name.text);
    return 0;
}

static int explain_url(Arena *arena, const char *after_scheme, Error *err) {
    char *authority = arena_strndup(arena, after_scheme, strcspn(after_scheme, "/?#"));
    const char *user_end = strrchr(authority, '@');
    const char *host = user_end ? user_end + 1 : authority;
    if (!host[0])
        return fail(err, EINVAL, "a rule is not a URL; " RULE_FORMS);
    return fail(err, EINVAL, "a rule is HOST or HOST:PORT, not a URL; write \"%s\"", host);
}

int rule_parse(Arena *arena, const char *text, Rule *rule, Error *err) {
    const char *scheme_end = strstr(text, "://");
    if (scheme_end)
        return explain_url(arena, scheme_end + 3, err);
    *rule = (Rule){0};
    char *host = arena_strdup(arena, text);
    if (cut_port(host, &rule->port, err) == 0 && parse_host(arena, host, rule, err) == 0)
        return 0;
    error_prefix(err, "\"%.300s\" is not a rule", text);
    return fail_hint(err, RULE_FORMS);
}

static bool percent_decode(char *text) {
    char *out = text;
    for (const char *at = text; *at; at++) {
        char letter = *at;
        if (letter == '%') {
            if (!isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
                return false;
            letter = (char)strtol((const char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        if (!letter)
            return false;
        *out++ = letter;
    }
    *out = '\0';
    return true;
}

int proxy_parse(Arena *arena, const char *text, Proxy *proxy, Error *err) {
    static const char scheme[] = "http://";
    enum { MAX_LENGTH = 2048 };
    *proxy = (Proxy){0};
    if (strncasecmp(text, scheme, strlen(scheme)) == 0)
        text += strlen(scheme);
    size_t length = strlen(text);
    char *host = arena_copy_secret(arena, text, length - (length && text[length - 1] == '/'));
    char *user_end = strrchr(host, '@');
    bool valid = length <= MAX_LENGTH && !strstr(text, "://");
    if (user_end) {
        *user_end = '\0';
        valid &= strchr(host, ':') && percent_decode(host);
        proxy->credentials = host;
        host = user_end + 1;
    }
    Address address;
    Name name;
    valid &= cut_port(host, &proxy->port, err) == 0 && proxy->port;
    if (valid && address_parse(host, strlen(host), &address))
        proxy->host = arena_strdup(arena, host);
    else if (valid && name_parse(host, strlen(host), &name))
        proxy->host = arena_strdup(arena, name.text);
    else
        return fail(err, EINVAL,
                    "upstream_proxy is an HTTP proxy, written http://HOST:PORT or "
                    "http://USER:PASSWORD@HOST:PORT");
    return 0;
}
