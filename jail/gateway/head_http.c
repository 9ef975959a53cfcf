// The hosts in the head of an HTTP/1 request (RFC 9112). Whatever a lenient server would take for a
// request counts as one, and is then held to the strict form.
#include "jail/gateway/head.h"

#include <string.h>

typedef struct {
    const char *at;
    size_t length;
} Span;

static bool is_one_of(char letter, const char *set) {
    return letter && strchr(set, letter);
}

static bool is_space(char letter) {
    return is_one_of(letter, " \t\v\f\r\n");
}

static bool is_token(char letter) {
    return letter > ' ' && letter < 0x7f && !is_one_of(letter, "\"(),/:;<=>?@[\\]{}");
}

static bool is_not_space(char letter) {
    return !is_space(letter);
}

static bool is_in_authority(char letter) {
    return !is_one_of(letter, "/?#");
}

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static Span take(Span *span, size_t length) {
    Span part = {span->at, length};
    *span = (Span){span->at + length, span->length - length};
    return part;
}

static Span take_while(Span *span, bool (*belongs)(char)) {
    size_t length = 0;
    while (length < span->length && belongs(span->at[length]))
        length++;
    return take(span, length);
}

static bool starts_with(Span span, const char *text) {
    return span.length >= strlen(text) && strncasecmp(span.at, text, strlen(text)) == 0;
}

static bool equals(Span span, const char *text) {
    return span.length == strlen(text) && starts_with(span, text);
}

static bool skip(Span *span, const char *text) {
    return starts_with(*span, text) && take(span, strlen(text)).length;
}

// Takes a line without its ending, if it has one yet.
static bool take_line(Span *rest, Span *line) {
    const char *end = memchr(rest->at, '\n', rest->length);
    if (!end)
        return false;
    *line = take(rest, (size_t)(end - rest->at));
    take(rest, 1);
    if (line->length && line->at[line->length - 1] == '\r')
        line->length--;
    return true;
}

// The port is ignored: the policy judges the port that was really connected to.
static bool add_authority(Head *head, Span authority) {
    bool in_brackets = skip(&authority, "[");
    const char *end = memchr(authority.at, in_brackets ? ']' : ':', authority.length);
    Span host = take(&authority, end ? (size_t)(end - authority.at) : authority.length);
    if (in_brackets && !skip(&authority, "]"))
        return false;
    if (skip(&authority, ":"))
        take_while(&authority, is_digit);
    return !authority.length && head_add_host(head, host.at, host.length);
}

static bool read_target(Span method, Span target, Head *head) {
    if (starts_with(target, "/") || equals(target, "*"))
        return true;
    if (equals(method, "CONNECT"))
        return add_authority(head, target);
    take_while(&target, is_token);
    return skip(&target, "://") && add_authority(head, take_while(&target, is_in_authority));
}

static HeadState read_fields(Span rest, Head *head) {
    bool seen_host = false, after_host = false;
    for (Span line; take_line(&rest, &line);) {
        if (!line.length)
            return HEAD_COMPLETE;
        if (memchr(line.at, '\r', line.length) || memchr(line.at, '\0', line.length))
            return HEAD_MALFORMED;
        bool is_folded = take_while(&line, is_space).length;
        bool is_host = equals(take_while(&line, is_token), "Host");
        if (is_folded ? is_host || after_host : !skip(&line, ":") || (is_host && seen_host))
            return HEAD_MALFORMED;
        after_host = is_host;
        if (!is_host)
            continue;
        seen_host = true;
        take_while(&line, is_space);
        Span value = take_while(&line, is_not_space);
        take_while(&line, is_space);
        if (line.length || (value.length && !add_authority(head, value)))
            return HEAD_MALFORMED;
    }
    return HEAD_INCOMPLETE;
}

static bool has_version(Span line) {
    while (take_while(&line, is_space).length)
        if (starts_with(take_while(&line, is_not_space), "HTTP/"))
            return true;
    return false;
}

// HTTP/0.9 has no version and no fields, but servers still take a whole URL in it.
static bool is_simple_request(Span method, Span line) {
    take_while(&line, is_space);
    return method.length == 3 && memcmp(method.at, "GET", 3) == 0 &&
           (starts_with(line, "http://") || starts_with(line, "https://"));
}

static bool read_first_word(Span method, Span line, Head *head) {
    take_while(&line, is_space);
    return read_target(method, take_while(&line, is_not_space), head);
}

// A first line that fills the buffer is a request with a huge target, or else a stream of text.
static HeadState judge_endless_line(Span method, Span rest) {
    bool has_gap = take_while(&rest, is_space).length;
    Span target = take_while(&rest, is_not_space);
    bool is_request = !method.length || (has_gap && !target.length) || starts_with(target, "/") ||
                      memmem(target.at, target.length, "://", 3);
    return is_request ? HEAD_MALFORMED : HEAD_COMPLETE;
}

HeadState head_parse_http(const char *data, size_t length, Head *head) {
    Span rest = {data, length}, line;
    take_while(&rest, is_space);
    Span method = take_while(&rest, is_token);
    if (rest.length && !is_space(rest.at[0]))
        return HEAD_COMPLETE;
    if (!take_line(&rest, &line)) {
        // Some servers take a lone CR, or the end of the stream, for the end of the line.
        if (has_version(rest) || is_simple_request(method, rest))
            return HEAD_INCOMPLETE;
        return length < HEAD_MAX_SIZE ? HEAD_UNDECIDED : judge_endless_line(method, rest);
    }
    if (!has_version(line))
        return !is_simple_request(method, line) || read_first_word(method, line, head)
                   ? HEAD_COMPLETE
                   : HEAD_MALFORMED;
    if (equals(method, "PRI"))
        return HEAD_HTTP2;
    if (memchr(line.at, '\r', line.length) || !read_first_word(method, line, head))
        return HEAD_MALFORMED;
    return read_fields(rest, head);
}
