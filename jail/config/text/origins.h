// Where each value of a document was written.
#pragma once

#include "jail/config/text/field.h"

typedef struct {
    const ProtobufCMessage *message;
    const Field *field; // NULL for the message itself
    const TextSource *source;
    uint32_t index;  // in a repeated field
    uint32_t offset; // in the source
} Origin;

// A later origin of the same value replaces an earlier one.
void origins_add(TextDocument *document, Origin origin);
const Origin *origins_find(const TextDocument *document, const void *value);
