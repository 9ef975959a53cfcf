// Writes the parser's error messages, with the likely mistake and its fix.
#include "jail/config/text/parser.h"

#include "jail/config/text/show.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define NOT_JSON "a config is protobuf text format, not JSON: write name: \"value\" or name { ... }"
#define NOT_YAML "a config is protobuf text format, not YAML"

void explain_at(Parser *parser, const char *at, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(parser->err->text, sizeof parser->err->text, format, arguments);
    va_end(arguments);
    parser->err->code = EINVAL;
    show_place(parser->source, at, parser->err);
}

// A hint for a common mistake that the next token alone reveals, or NULL.
static const char *slip_hint(const Lexer *lexer) {
    static const struct {
        char prefixes[4][4];
        char hint[56];
    } slips[] = {
        {{"="}, "write ':' in place of '='"},
        {{"//", "/*"}, "a comment starts with #"},
        {{"\u201c", "\u201d", "\u2018", "\u2019"},
         "use straight quotes (\"), not typographic ones"},
        {{"`"}, "a string goes in \" or ' quotes"},
        {{"\u00a0", "\u202f", "\u3000"}, "that is not an ordinary space"},
        {{"---"}, NOT_YAML},
    };
    for (size_t i = 0; i < COUNT(slips); i++)
        for (size_t j = 0; j < COUNT(slips[i].prefixes) && slips[i].prefixes[j][0]; j++)
            if (lexer_sees(lexer, slips[i].prefixes[j]))
                return slips[i].hint;
    if (lexer->token.kind == TOKEN_BAD_NUMBER && lexer->token.text[0] == '0' &&
        lexer_digit(lexer->token.text[1]) < 10)
        return "a number that starts with 0 is octal";
    return NULL;
}

static void explain_found(Parser *parser, const char *expected, const char *hint) {
    Token token = parser->lexer.token;
    const char *at = token.text;
    if (token.kind == TOKEN_OPEN_STRING) {
        explain_at(parser, at, "the string is not closed on its line; a line break is \\n");
        return;
    }
    // At the end of the text, point at the last line that is not blank.
    while (token.kind == TOKEN_END && at > parser->source->text && (unsigned char)at[-1] <= ' ')
        at--;
    const char *quote = token.kind == TOKEN_STRING || token.kind == TOKEN_END ? "" : "'";
    Excerpt found = show_excerpt(token.text, token.length);
    hint = hint ? hint : slip_hint(&parser->lexer);
    explain_at(parser, at, "expected %s, found %s%s%s%s%s", expected, quote,
               token.kind == TOKEN_END ? "the end of the text" : found.text, quote,
               hint ? "; " : "", hint ? hint : "");
}

void explain_expected(Parser *parser, const char *format, ...) {
    char expected[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(expected, sizeof expected, format, arguments);
    va_end(arguments);
    explain_found(parser, expected, NULL);
}

// The text from the next token up to whitespace or one of `stops`: what the user meant as one word,
// even if it is several tokens.
static Excerpt bare_word(const Lexer *lexer, const char *stops) {
    const char *at = lexer->token.text;
    while (at < lexer->end && (unsigned char)*at > ' ' && !strchr(stops, *at))
        at++;
    return show_excerpt(lexer->token.text, (size_t)(at - lexer->token.text));
}

static const char *choices(Arena *arena, const Strings *names) {
    AUTO_BUFFER Buffer list = {0};
    for (size_t i = 0; i < names->count; i++)
        buffer_printf(&list, "%s%s",
                      !i                     ? ""
                      : i + 1 < names->count ? ", "
                                             : " or ",
                      names->items[i]);
    return arena_strdup(arena, buffer_text(&list));
}

static const char *nearest(const char *word, const Strings *names) {
    return text_nearest(word, (const char *const *)names->items, names->count);
}

// The hint for a field name that belongs to a nested or an enclosing message, or NULL.
static const char *misplaced_hint(Arena *arena, const Block *block, const char *name) {
    const ProtobufCMessageDescriptor *type = block->message->descriptor;
    Strings homes = {0};
    for (const Field *field = type->fields; field != fields_end(type); field++)
        if (field_is_message(field) && field_named(field->descriptor, name, strlen(name)))
            strings_add(arena, &homes, field->name);
    if (homes.count)
        return arena_printf(arena, "it belongs inside %s { ... }", choices(arena, &homes));
    for (; block->field; block = block->outer)
        if (field_named(block->outer->message->descriptor, name, strlen(name)))
            return arena_printf(arena, "it belongs outside %s: is a '%c' missing before it?",
                                block->field->name, *block->opening == '{' ? '}' : '>');
    return NULL;
}

static const char *unknown_field_hint(Arena *arena, const Block *block, const char *name) {
    const ProtobufCMessageDescriptor *type = block->message->descriptor;
    Strings names = {0};
    for (size_t i = 0; i < type->n_fields; i++)
        strings_add(arena, &names, type->fields[i].name);
    const char *misplaced = misplaced_hint(arena, block, name), *near = nearest(name, &names);
    if (near && misplaced)
        return arena_printf(arena, "did you mean %s? If not, %s", near, misplaced);
    if (near)
        return arena_printf(arena, "did you mean %s?", near);
    if (misplaced)
        return misplaced;
    return names.count ? arena_printf(arena, "expected %s", choices(arena, &names))
                       : "it has no fields";
}

static void explain_unknown_field(Parser *parser, const Block *block) {
    AUTO_ARENA Arena arena = {0};
    Excerpt name = bare_word(&parser->lexer, ":={}<>[],;#\"'");
    explain_at(parser, parser->lexer.token.text, "unknown field '%s'%s%s; %s", name.text,
               block->field ? " in " : "", block->field ? block->field->name : "",
               unknown_field_hint(&arena, block, name.text));
}

static const char *no_name_hint(const Lexer *lexer, const Block *block) {
    Token token = lexer->token;
    if ((token_is_symbol(token, '{') && !block->outer && !block->seen) ||
        (token.kind == TOKEN_STRING && token_is_symbol(lexer_peek(lexer), ':')))
        return NOT_JSON;
    if (token.kind == TOKEN_STRING)
        return "several values go in a list: name: [\"a\", \"b\"]";
    if (lexer_sees(lexer, "- "))
        return NOT_YAML;
    if (token_is_symbol(token, '['))
        return "extensions, Any and [section] headings are not supported";
    if (!block->outer && (token_is_symbol(token, '}') || token_is_symbol(token, '>')))
        return "nothing is open here";
    return NULL;
}

void explain_no_field(Parser *parser, const Block *block) {
    if (parser->lexer.token.kind == TOKEN_WORD) {
        explain_unknown_field(parser, block);
        return;
    }
    const char *expected = !block->opening          ? "a field name"
                           : *block->opening == '{' ? "a field name or '}'"
                                                    : "a field name or '>'";
    explain_found(parser, expected, no_name_hint(&parser->lexer, block));
}

static const char *no_message_hint(Arena *arena, const Lexer *lexer, const Field *field) {
    const ProtobufCMessageDescriptor *type = field->descriptor;
    Token token = lexer->token, next = lexer_peek(lexer);
    if (token_is_symbol(token, '.') && next.kind == TOKEN_WORD)
        return arena_printf(arena, "write %s { %s: ... }", field->name,
                            show_excerpt(next.text, next.length).text);
    if (lexer_sees(lexer, "- ") || (token.kind == TOKEN_WORD && token_is_symbol(next, ':')))
        return arena_printf(arena, NOT_YAML ": write %s { ... }", field->name);
    if (token.kind == TOKEN_SYMBOL && slip_hint(lexer))
        return NULL;
    if (!type->n_fields)
        return NULL;
    return arena_printf(arena, "write, for example, %s { %s: ... }", field->name,
                        type->fields[0].name);
}

void explain_no_message(Parser *parser, const Field *field) {
    AUTO_ARENA Arena arena = {0};
    explain_found(parser, arena_printf(&arena, "'{' after %s", field->name),
                  no_message_hint(&arena, &parser->lexer, field));
}

void explain_no_string(Parser *parser, const Field *field) {
    AUTO_ARENA Arena arena = {0};
    const Lexer *lexer = &parser->lexer;
    Excerpt word = bare_word(lexer, ",;}>]#\"'");
    bool yaml = lexer_sees(lexer, "- ");
    // A word that ends in a colon is the next field's name.
    bool next_field = word.text[0] && word.text[strlen(word.text) - 1] == ':';
    bool slip = lexer->token.kind == TOKEN_SYMBOL && slip_hint(lexer);
    if (!word.text[0] || yaml || next_field || slip || token_equals(lexer->token, "{"))
        explain_found(parser, arena_printf(&arena, "a string for %s", field->name),
                      yaml ? NOT_YAML ": a list is [\"a\", \"b\"]" : NULL);
    else
        explain_at(parser, lexer->token.text, "%s is a string and needs quotes: \"%s\"",
                   field->name, word.text);
}

void explain_no_enum(Parser *parser, const Field *field) {
    AUTO_ARENA Arena arena = {0};
    const ProtobufCEnumDescriptor *type = field->descriptor;
    Strings names = {0};
    for (size_t i = 0; i < type->n_values; i++)
        strings_add(&arena, &names, type->values[i].name);
    Token token = parser->lexer.token;
    bool quoted = token.kind == TOKEN_STRING;
    Excerpt word = quoted ? show_excerpt(token.text + 1, token.length - 2)
                          : bare_word(&parser->lexer, ",;}>]#\"'");
    const char *near = nearest(word.text, &names);
    if (near && !quoted)
        explain_at(parser, token.text, "unknown value '%s' for %s; did you mean %s?", word.text,
                   field->name, near);
    else
        explain_found(parser,
                      arena_printf(&arena, "%s for %s", choices(&arena, &names), field->name),
                      near ? arena_printf(&arena, "write %s without quotes", near) : NULL);
}
