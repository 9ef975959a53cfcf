// Quoted strings and their escapes.
#include "jail/config/text/parser.h"

#include "jail/base/utf8.h"
#include "jail/config/text/show.h"

#include <string.h>

enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATES = 0x400, LAST_POINT = 0x10ffff };

// A closing quote always lies ahead of `at` and stops every scan, so none needs a bounds check.
typedef struct {
    const char *at;
    char *out;
} Decoder;

// Reads up to `most` digits, and returns how many there were.
static size_t read_digits(const char **at, unsigned base, size_t most, uint32_t *value) {
    size_t count = 0;
    for (*value = 0; count < most && lexer_digit(**at) < base; count++)
        *value = *value * base + lexer_digit(*(*at)++);
    return count;
}

// A surrogate without its partner is encoded like any other number, as protoc does.
static void put_utf8(Decoder *decoder, uint32_t point) {
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *decoder->out++ = (char)(leads[more] | point >> 6 * more);
    while (more--)
        *decoder->out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
}

static uint32_t join_surrogates(Decoder *decoder, uint32_t high) {
    if (high - HIGH_SURROGATE >= SURROGATES || decoder->at[0] != '\\' || decoder->at[1] != 'u')
        return high;
    const char *at = decoder->at + 2;
    uint32_t low = 0;
    if (read_digits(&at, 16, 4, &low) < 4 || low - LOW_SURROGATE >= SURROGATES)
        return high;
    decoder->at = at;
    return 0x10000 + (high - HIGH_SURROGATE) * SURROGATES + (low - LOW_SURROGATE);
}

static int decode_unicode(Parser *parser, Decoder *decoder, const char *escape) {
    size_t digits = escape[1] == 'u' ? 4 : 8;
    uint32_t point = 0;
    if (read_digits(&decoder->at, 16, digits, &point) < digits)
        return fail_at(parser, escape, "\\%c needs %zu hex digits; a backslash itself is \\\\",
                       escape[1], digits);
    if (point > LAST_POINT)
        return fail_at(parser, escape, "Unicode ends at \\U%08x", LAST_POINT);
    put_utf8(decoder, join_surrogates(decoder, point));
    return 0;
}

static int decode_escape(Parser *parser, Decoder *decoder) {
    static const char letters[] = "abfnrtv?\\'\"", meanings[] = "\a\b\f\n\r\t\v?\\'\"";
    const char *escape = decoder->at++;
    uint32_t byte = 0;
    if (!read_digits(&decoder->at, 8, 3, &byte)) {
        char letter = *decoder->at++;
        const char *known = memchr(letters, letter, sizeof letters - 1);
        if (letter == 'u' || letter == 'U')
            return decode_unicode(parser, decoder, escape);
        if (known) {
            byte = (unsigned char)meanings[known - letters];
        } else if (letter != 'x') {
            size_t length = utf8_sequence(escape + 1, (size_t)(parser->lexer.end - escape - 1));
            return fail_at(parser, escape, "unknown escape %s; a backslash itself is \\\\",
                           show_excerpt(escape, 1 + (length ? length : 1)).text);
        } else if (!read_digits(&decoder->at, 16, 2, &byte)) {
            return fail_at(parser, escape, "\\x needs one or two hex digits");
        }
    }
    *decoder->out++ = (char)byte;
    return 0;
}

static int decode_token(Parser *parser, const Field *field, Decoder *decoder) {
    Token token = parser->lexer.token;
    for (decoder->at = token.text + 1; decoder->at < token.text + token.length - 1;) {
        const char *at = decoder->at;
        if (*at != '\\')
            *decoder->out++ = *decoder->at++;
        else if (decode_escape(parser, decoder) < 0)
            return -1;
        if (!decoder->out[-1] && field->type == PROTOBUF_C_TYPE_STRING)
            return fail_at(parser, at, "%s cannot hold a NUL byte", field->name);
        if (!*at)
            return fail_at(parser, at, "write a NUL byte as \\0");
    }
    return 0;
}

// No escape is shorter than what it stands for, so the text bounds the size of the value.
static size_t joined_length(Lexer lexer) {
    size_t length = 0;
    for (; lexer.token.kind == TOKEN_STRING; lexer_advance(&lexer))
        length += lexer.token.length - 2;
    return length;
}

// Whether the field may hold a secret: a variable's value (in our schema or nsjail's), or a proxy's
// address with its password.
static bool is_secret(const Field *field) {
    return strcmp(field->name, "value") == 0 || strcmp(field->name, "envar") == 0 ||
           strcmp(field->name, "upstream_proxy") == 0;
}

int parse_string(Parser *parser, const Field *field, void *value) {
    if (parser->lexer.token.kind != TOKEN_STRING) {
        explain_no_string(parser, field);
        return -1;
    }
    Arena *arena = parser->document->arena;
    size_t size = joined_length(parser->lexer) + 1;
    char *text = is_secret(field) ? arena_alloc_secret(arena, size) : arena_alloc(arena, size);
    Decoder decoder = {.out = text};
    for (; parser->lexer.token.kind == TOKEN_STRING; lexer_advance(&parser->lexer))
        if (decode_token(parser, field, &decoder) < 0)
            return -1;
    ProtobufCBinaryData bytes = {(size_t)(decoder.out - text), (uint8_t *)text};
    bool binary = field->type == PROTOBUF_C_TYPE_BYTES;
    memcpy(value, binary ? (void *)&bytes : (void *)&text, field_size(field));
    return 0;
}
