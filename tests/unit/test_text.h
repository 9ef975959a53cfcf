// What the tests of the text format share.
#pragma once

#include "jail/config/text/text.h"

#include "stockade.pb-c.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#undef fail
#include <cmocka.h>

static inline TextSource *source_of(Arena *arena, const char *name, const char *text) {
    TextSource *source = arena_alloc(arena, sizeof *source);
    *source = (TextSource){.name = name, .text = text, .length = strlen(text)};
    return source;
}

static inline const TextSource *merge(TextDocument *document, const char *name, const char *text) {
    const TextSource *source = source_of(document->arena, name, text);
    Error err;
    if (text_merge(document, source, &err) < 0)
        fail_msg("%s", err.text);
    return source;
}

static inline TextDocument parse(Arena *arena, const char *text) {
    TextDocument document = text_document(arena, &stockade__config__descriptor);
    merge(&document, "a", text);
    return document;
}

static inline const char *repeat(Arena *arena, const char *text, size_t count) {
    char *all = arena_alloc(arena, strlen(text) * count + 1);
    for (char *end = all; count--;)
        end = stpcpy(end, text);
    return all;
}

static inline void assert_holds(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("no <%s> in <%s>", part, text);
}
