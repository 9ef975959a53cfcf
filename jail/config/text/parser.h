// What the parts of the parser share.
#pragma once

#include "jail/config/text/field.h"
#include "jail/config/text/lexer.h"

typedef struct {
    TextDocument *document;
    const TextSource *source;
    Lexer lexer;
    Error *err;
} Parser;

// A message that is being read.
typedef struct Block {
    const struct Block *outer; // NULL at the top, as are `field` and `opening`
    const Field *field;
    const char *opening;
    ProtobufCMessage *message;
    bool *seen; // for each field, whether this block has given it
    int depth;
} Block;

// Each reads one value of `field` into `value`.
int parse_scalar(Parser *parser, const Field *field, void *value) MUST_CHECK;
int parse_string(Parser *parser, const Field *field, void *value) MUST_CHECK;

// Each explain_ function sets the parser's error. All but the first are about the next token.
void explain_at(Parser *parser, const char *at, const char *format, ...) PRINTF(3, 4);
void explain_expected(Parser *parser, const char *format, ...) PRINTF(2, 3);
void explain_no_field(Parser *parser, const Block *block);
void explain_no_message(Parser *parser, const Field *field);
void explain_no_string(Parser *parser, const Field *field);
void explain_no_enum(Parser *parser, const Field *field);

#define fail_at(parser, at, ...) (explain_at(parser, at, __VA_ARGS__), -1)
#define fail_expected(parser, ...) (explain_expected(parser, __VA_ARGS__), -1)
