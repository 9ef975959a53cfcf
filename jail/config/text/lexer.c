#include "jail/config/text/lexer.h"

#include "jail/base/utf8.h"

#include <string.h>

unsigned lexer_digit(char character) {
    if (character >= '0' && character <= '9')
        return (unsigned)(character - '0');
    int lower = character | 0x20;
    return lower >= 'a' && lower <= 'f' ? (unsigned)(lower - 'a' + 10) : 16;
}

static bool in_word(char character) {
    int lower = character | 0x20;
    return (lower >= 'a' && lower <= 'z') || character == '_' || lexer_digit(character) < 10;
}

// Each skip_ function moves *at, and says whether it did.
static bool skip_one(const char **at, const char *end, char one, char other) {
    if (*at == end || (**at != one && **at != other))
        return false;
    ++*at;
    return true;
}

static bool skip_digits(const char **at, const char *end, unsigned base) {
    const char *start = *at;
    while (*at < end && lexer_digit(**at) < base)
        ++*at;
    return *at > start;
}

static const char *after_blanks(const char *at, const char *end) {
    // Stop at a NUL even inside a comment, so that the parser refuses it: such a file is not text.
    for (bool comment = false; at < end && *at; at++) {
        comment = *at == '#' || (comment && *at != '\n');
        if (!comment && *at != ' ' && (*at < '\t' || *at > '\r'))
            break;
    }
    return at;
}

static TokenKind scan_decimal(const char **at, const char *end) {
    skip_digits(at, end, 10);
    const char *whole_end = *at;
    if (skip_one(at, end, '.', '.'))
        skip_digits(at, end, 10);
    if (skip_one(at, end, 'e', 'E')) {
        skip_one(at, end, '+', '-');
        if (!skip_digits(at, end, 10))
            return TOKEN_BAD_NUMBER;
    }
    skip_one(at, end, 'f', 'F');
    return *at == whole_end ? TOKEN_INTEGER : TOKEN_FLOAT;
}

static TokenKind scan_number(const char **at, const char *end) {
    TokenKind kind = TOKEN_INTEGER;
    bool zero = skip_one(at, end, '0', '0');
    if (zero && skip_one(at, end, 'x', 'X'))
        kind = skip_digits(at, end, 16) ? TOKEN_INTEGER : TOKEN_BAD_NUMBER;
    else if (zero && *at < end && lexer_digit(**at) < 10)
        skip_digits(at, end, 8);
    else
        kind = scan_decimal(at, end);
    for (; *at < end && (in_word(**at) || **at == '.'); ++*at)
        kind = TOKEN_BAD_NUMBER;
    return kind;
}

static TokenKind scan_string(const char **at, const char *end) {
    char quote = *(*at)++;
    for (bool escaped = false; *at < end && **at != '\n';) {
        char character = *(*at)++;
        if (character == quote && !escaped)
            return TOKEN_STRING;
        escaped = character == '\\' && !escaped;
    }
    return TOKEN_OPEN_STRING;
}

static TokenKind scan(const char **at, const char *end) {
    if (*at == end)
        return TOKEN_END;
    char first = **at;
    if (lexer_digit(first) < 10 || (first == '.' && *at + 1 < end && lexer_digit((*at)[1]) < 10))
        return scan_number(at, end);
    if (first == '"' || first == '\'')
        return scan_string(at, end);
    if (in_word(first)) {
        while (*at < end && in_word(**at))
            ++*at;
        return TOKEN_WORD;
    }
    size_t length = utf8_sequence(*at, (size_t)(end - *at));
    *at += length ? length : 1;
    return TOKEN_SYMBOL;
}

void lexer_advance(Lexer *lexer) {
    const char *start = after_blanks(lexer->token.text + lexer->token.length, lexer->end);
    const char *at = start;
    TokenKind kind = scan(&at, lexer->end);
    lexer->token = (Token){kind, start, (size_t)(at - start)};
}

Lexer lexer_start(const char *text, size_t length) {
    Lexer lexer = {.token.text = length ? text : ""};
    lexer.end = lexer.token.text + length;
    if (lexer_sees(&lexer, "\xef\xbb\xbf"))
        lexer.token.length = 3;
    lexer_advance(&lexer);
    return lexer;
}

Token lexer_peek(const Lexer *lexer) {
    Lexer ahead = *lexer;
    lexer_advance(&ahead);
    return ahead.token;
}

bool lexer_take(Lexer *lexer, char symbol) {
    if (!token_is_symbol(lexer->token, symbol))
        return false;
    lexer_advance(lexer);
    return true;
}

bool lexer_sees(const Lexer *lexer, const char *prefix) {
    size_t length = strlen(prefix);
    return length <= (size_t)(lexer->end - lexer->token.text) &&
           memcmp(lexer->token.text, prefix, length) == 0;
}

bool token_equals(Token token, const char *text) {
    return strlen(text) == token.length && memcmp(token.text, text, token.length) == 0;
}
