// Numbers, booleans and enums.
#include "jail/config/text/parser.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

static unsigned base_of(Token token) {
    if (token.length < 2 || token.text[0] != '0')
        return 10;
    return (token.text[1] | 0x20) == 'x' ? 16 : 8;
}

static bool magnitude_of(Token token, uint64_t most, uint64_t *magnitude) {
    unsigned base = base_of(token);
    *magnitude = 0;
    for (size_t i = base == 16 ? 2 : 0; i < token.length; i++)
        if (__builtin_mul_overflow(*magnitude, base, magnitude) ||
            __builtin_add_overflow(*magnitude, lexer_digit(token.text[i]), magnitude))
            return false;
    return *magnitude <= most;
}

static int parse_integer(Parser *parser, const Field *field, bool is_signed, void *value) {
    bool wide = field_size(field) == sizeof(uint64_t);
    uint64_t most = (wide ? UINT64_MAX : UINT32_MAX) >> is_signed, magnitude = 0;
    const char *at = parser->lexer.token.text;
    bool negative = lexer_take(&parser->lexer, '-');
    if (parser->lexer.token.kind != TOKEN_INTEGER)
        return fail_expected(parser, "a whole number for %s", field->name);
    if (negative && !is_signed)
        return fail_at(parser, at, "%s cannot be negative", field->name);
    if (!magnitude_of(parser->lexer.token, most + negative, &magnitude))
        return fail_at(parser, at, "%s must be between %s%" PRIu64 " and %" PRIu64, field->name,
                       is_signed ? "-" : "", is_signed ? most + 1 : 0, most);
    lexer_advance(&parser->lexer);
    uint64_t bits = negative ? 0 - magnitude : magnitude;
    uint32_t low_bits = (uint32_t)bits;
    memcpy(value, wide ? (void *)&bits : (void *)&low_bits, field_size(field));
    return 0;
}

static bool spells(Token token, const char *word) {
    return token.length == strlen(word) && strncasecmp(token.text, word, token.length) == 0;
}

static int parse_float(Parser *parser, const Field *field, void *value) {
    bool negative = lexer_take(&parser->lexer, '-');
    Token token = parser->lexer.token;
    double number = 0;
    if (token.kind == TOKEN_FLOAT || (token.kind == TOKEN_INTEGER && base_of(token) == 10))
        number = strtod(arena_strndup(parser->document->arena, token.text, token.length), NULL);
    else if (spells(token, "inf") || spells(token, "infinity"))
        number = INFINITY;
    else if (spells(token, "nan"))
        number = NAN;
    else
        return fail_expected(parser, "a decimal number for %s", field->name);
    lexer_advance(&parser->lexer);
    number = negative ? -number : number;
    float narrow = (float)number;
    bool wide = field->type == PROTOBUF_C_TYPE_DOUBLE;
    memcpy(value, wide ? (void *)&number : (void *)&narrow, field_size(field));
    return 0;
}

static int parse_bool(Parser *parser, const Field *field, void *value) {
    static const char spellings[][6] = {"false", "true", "False", "True", "f", "t"};
    Token token = parser->lexer.token;
    uint64_t number = 0;
    bool known = token.kind == TOKEN_INTEGER && magnitude_of(token, 1, &number);
    for (size_t i = 0; i < COUNT(spellings) && !known; i++) {
        known = token_equals(token, spellings[i]);
        number = i % 2;
    }
    if (!known)
        return fail_expected(parser, "true or false for %s", field->name);
    lexer_advance(&parser->lexer);
    memcpy(value, &(protobuf_c_boolean){number == 1}, sizeof(protobuf_c_boolean));
    return 0;
}

static const ProtobufCEnumValue *read_enum(Lexer *lexer, const ProtobufCEnumDescriptor *type) {
    // Only values_by_name lists aliases.
    for (size_t i = 0; i < type->n_value_names; i++)
        if (token_equals(lexer->token, type->values_by_name[i].name))
            return &type->values[type->values_by_name[i].index];
    bool negative = lexer_take(lexer, '-');
    uint64_t magnitude = 0;
    if (lexer->token.kind != TOKEN_INTEGER || !magnitude_of(lexer->token, UINT32_MAX, &magnitude))
        return NULL;
    for (size_t i = 0; i < type->n_values; i++)
        if (type->values[i].value == (negative ? -(int64_t)magnitude : (int64_t)magnitude))
            return &type->values[i];
    return NULL;
}

static int parse_enum(Parser *parser, const Field *field, void *value) {
    Lexer lexer = parser->lexer;
    const ProtobufCEnumValue *found = read_enum(&lexer, field->descriptor);
    if (!found) {
        explain_no_enum(parser, field);
        return -1;
    }
    parser->lexer = lexer;
    lexer_advance(&parser->lexer);
    memcpy(value, &found->value, sizeof found->value);
    return 0;
}

int parse_scalar(Parser *parser, const Field *field, void *value) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
        return parse_string(parser, field, value);
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_DOUBLE:
        return parse_float(parser, field, value);
    case PROTOBUF_C_TYPE_BOOL:
        return parse_bool(parser, field, value);
    case PROTOBUF_C_TYPE_ENUM:
        return parse_enum(parser, field, value);
    default:
        return parse_integer(parser, field, !field_is_unsigned(field), value);
    }
}
