// The grammar: messages, fields and lists.
#include "jail/config/text/parser.h"

#include "jail/config/text/origins.h"
#include "jail/config/text/show.h"

#include <errno.h>
#include <string.h>

static int parse_fields(Parser *parser, Block *block);

static void record(Parser *parser, const ProtobufCMessage *message, const Field *field,
                   const char *at) {
    size_t index = field ? field_count(message, field) - 1 : 0;
    origins_add(parser->document, (Origin){message, field, parser->source, (uint32_t)index,
                                           (uint32_t)(at - parser->source->text)});
}

// NOLINTBEGIN(misc-no-recursion): TEXT_MAX_DEPTH bounds it
static int parse_message(Parser *parser, const Block *outer, const Field *field, const char *at) {
    const char *opening = parser->lexer.token.text;
    if (!lexer_take(&parser->lexer, '{') && !lexer_take(&parser->lexer, '<')) {
        explain_no_message(parser, field);
        return -1;
    }
    if (outer->depth == TEXT_MAX_DEPTH)
        return fail_at(parser, opening, "messages are nested more than %d deep", TEXT_MAX_DEPTH);
    ProtobufCMessage **value = field_add(parser->document->arena, outer->message, field);
    if (!*value || field_is_repeated(field))
        *value = field_new_message(parser->document->arena, field->descriptor);
    record(parser, outer->message, field, at);
    record(parser, *value, NULL, at);
    Block block = {outer, field, opening, *value, .depth = outer->depth + 1};
    return parse_fields(parser, &block);
}

// `name` is where the field's name was written, or NULL in a list. Errors about a nested message
// point there.
static int parse_value(Parser *parser, const Block *block, const Field *field, const char *name) {
    const char *at = parser->lexer.token.text;
    if (field_is_message(field))
        return parse_message(parser, block, field, name ? name : at);
    union {
        ProtobufCBinaryData bytes;
        uint64_t number;
    } value = {0};
    if (parse_scalar(parser, field, &value) < 0)
        return -1;
    memcpy(field_add(parser->document->arena, block->message, field), &value, field_size(field));
    record(parser, block->message, field, at);
    return 0;
}

static int parse_list(Parser *parser, const Block *block, const Field *field) {
    Lexer *lexer = &parser->lexer;
    const char *opening = lexer->token.text;
    if (!field_is_repeated(field))
        return fail_at(parser, opening, "%s takes one value, not a list", field->name);
    lexer_advance(lexer);
    for (bool first = true; !lexer_take(lexer, ']'); first = false) {
        const char *comma = lexer->token.text;
        if (lexer->token.kind != TOKEN_END && !first && !lexer_take(lexer, ','))
            return fail_expected(parser, "',' or ']' in the list of %s", field->name);
        if (lexer->token.kind == TOKEN_END)
            return fail_at(parser, opening, "the '[' of %s is never closed", field->name);
        if (token_is_symbol(lexer->token, ']'))
            return fail_at(parser, comma, "a list cannot end with a comma");
        if (parse_value(parser, block, field, NULL) < 0)
            return -1;
    }
    return 0;
}

static int claim(Parser *parser, Block *block, const Field *field) {
    const ProtobufCMessageDescriptor *type = block->message->descriptor;
    const char *at = parser->lexer.token.text;
    if (!block->seen)
        block->seen = arena_alloc(parser->document->arena, type->n_fields * sizeof(bool));
    if (block->seen[field - type->fields] && !field_is_repeated(field)) {
        const Origin *first = origins_find(parser->document, field_value(block->message, field, 0));
        return fail_at(parser, at, "%s is already set on line %zu, and may appear only once",
                       field->name,
                       show_line_number(parser->source, parser->source->text + first->offset));
    }
    const Field *rival = field_rival(block->message, field);
    if (rival && block->seen[rival - type->fields])
        return fail_at(parser, at, "%s cannot be set together with %s", field->name, rival->name);
    block->seen[field - type->fields] = true;
    return 0;
}

static int parse_field(Parser *parser, Block *block) {
    Lexer *lexer = &parser->lexer;
    Token name = lexer->token;
    const Field *field = name.kind == TOKEN_WORD
                             ? field_named(block->message->descriptor, name.text, name.length)
                             : NULL;
    if (!field) {
        explain_no_field(parser, block);
        return -1;
    }
    if (claim(parser, block, field) < 0)
        return -1;
    lexer_advance(lexer);
    if (!lexer_take(lexer, ':') && !field_is_message(field))
        return fail_expected(parser, "':' after %s", field->name);
    if (token_is_symbol(lexer->token, '['))
        return parse_list(parser, block, field);
    return parse_value(parser, block, field, name.text);
}

static int parse_fields(Parser *parser, Block *block) {
    Lexer *lexer = &parser->lexer;
    while (lexer->token.kind != TOKEN_END) {
        if (block->opening && lexer_take(lexer, *block->opening == '{' ? '}' : '>'))
            return 0;
        if (parse_field(parser, block) < 0)
            return -1;
        if (!lexer_take(lexer, ';'))
            lexer_take(lexer, ',');
    }
    if (!block->opening)
        return 0;
    return fail_at(parser, block->opening, "the '%c' of %s is never closed", *block->opening,
                   block->field->name);
}
// NOLINTEND(misc-no-recursion)

// By its byte order mark, or else by the NUL that goes with each ASCII character.
static bool is_utf16(const char *text, size_t length) {
    if (length >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
        return true;
    return length >= 4 && !text[0] != !text[1] && !text[0] == !text[2] && !text[1] == !text[3];
}

static int check_source(const TextSource *source, Error *err) {
    if (source->length > TEXT_MAX_SIZE)
        return fail(err, EFBIG, "the config is larger than the limit of %d MiB",
                    TEXT_MAX_SIZE >> 20);
    if (is_utf16(source->text, source->length))
        return fail(err, EINVAL, "the config is in UTF-16; save it as UTF-8");
    return 0;
}

TextDocument text_document(Arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    return (TextDocument){.arena = arena, .message = field_new_message(arena, descriptor)};
}

int text_merge(TextDocument *document, const TextSource *source, Error *err) {
    if (check_source(source, err) < 0) {
        show_place(source, NULL, err);
        return -1;
    }
    Parser parser = {document, source, lexer_start(source->text, source->length), err};
    return parse_fields(&parser, &(Block){.message = document->message});
}
