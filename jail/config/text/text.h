// Protobuf text format, in and out, for any message: it is driven by protobuf-c's descriptors.
#pragma once

#include "jail/base/buffer.h"
#include "jail/base/error.h"
#include "jail/base/memory.h"

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

enum { TEXT_MAX_SIZE = 1 << 20, TEXT_MAX_DEPTH = 32 };

// One text to parse. It must live as long as the document, whose errors quote it.
typedef struct {
    const char *name;   // a file's path, or the option that the text came from
    const char *folder; // what its relative host paths are relative to
    const char *text;
    size_t length;
    bool generated; // stockade wrote the text, so errors give the name alone
} TextSource;

// A message built from one or more texts, and where each of its values was written.
typedef struct {
    Arena *arena; // holds the message; its repeated fields may be extended with ARENA_PUSH
    ProtobufCMessage *message;
    struct TextOrigins *origins;
} TextDocument;

TextDocument text_document(Arena *arena, const ProtobufCMessageDescriptor *descriptor);

// Merges a text into the document as protobuf merges: a single value is replaced, a repeated one
// is appended to, a message is merged. Within one text a single field may appear only once.
// After an error the document holds a part of the text.
int text_merge(TextDocument *document, const TextSource *source, Error *err) MUST_CHECK;

// A value is named by its address in the message: `&mount->src`, or `&config->command[2]` for an
// element of a repeated field. A nested message is named by its own address.

// The text that a value came from, or NULL if none did.
const TextSource *text_source_of(const TextDocument *document, const void *value);
// Rewrites `err` as "file:line:column: text", the line and a caret under `value`. Returns -1.
// If no text gave the value, `err` stays as it is.
int text_blame(const TextDocument *document, const void *value, Error *err);

// Appends the set fields of `message` as text that parses back to an equal message.
void text_print(Buffer *out, const ProtobufCMessage *message);
// Appends `text` as a quoted string.
void text_quote(Buffer *out, const char *text);
// Appends, on one line, how `before` differs from `after`, and nothing if they are equal:
// `limits.memory is "512M", not "1G"; pass_env lacks "TERM"`, where "512M" is in `before`.
void text_differences(Buffer *out, const ProtobufCMessage *before, const ProtobufCMessage *after);

// The candidate that `word` is most likely a typo of, or NULL if none is near.
const char *text_nearest(const char *word, const char *const *candidates, size_t count);
