// Splits a text into tokens. It never fails: bad input becomes a token that no rule accepts, so
// that the parser, which knows what it expected, writes the error.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_INTEGER, // decimal, octal or hex, without a sign
    TOKEN_FLOAT,
    TOKEN_BAD_NUMBER, // such as 512M, 09 or 1.2.3
    TOKEN_STRING,     // with its quotes
    TOKEN_OPEN_STRING,
    TOKEN_SYMBOL, // any other character, or a byte that is part of none
} TokenKind;

typedef struct {
    TokenKind kind;
    const char *text;
    size_t length;
} Token;

typedef struct {
    Token token; // the next one to be used
    const char *end;
} Lexer;

Lexer lexer_start(const char *text, size_t length);
void lexer_advance(Lexer *lexer);
// The token after the next one.
Token lexer_peek(const Lexer *lexer);
// Advances if the next token is `symbol`.
bool lexer_take(Lexer *lexer, char symbol);
// Whether the text from the next token on starts with `prefix`.
bool lexer_sees(const Lexer *lexer, const char *prefix);

static inline bool token_is_symbol(Token token, char symbol) {
    return token.kind == TOKEN_SYMBOL && token.text[0] == symbol;
}

bool token_equals(Token token, const char *text);
// The value of a hex digit, or 16 for any other character.
unsigned lexer_digit(char character);
