// The fields of a protobuf-c message, reached through their descriptors.
#pragma once

#include "jail/config/text/text.h"

typedef ProtobufCFieldDescriptor Field;

static inline bool field_is_repeated(const Field *field) {
    return field->label == PROTOBUF_C_LABEL_REPEATED;
}

static inline bool field_is_message(const Field *field) {
    return field->type == PROTOBUF_C_TYPE_MESSAGE;
}

static inline bool field_is_unsigned(const Field *field) {
    return field->type == PROTOBUF_C_TYPE_UINT32 || field->type == PROTOBUF_C_TYPE_FIXED32 ||
           field->type == PROTOBUF_C_TYPE_UINT64 || field->type == PROTOBUF_C_TYPE_FIXED64;
}

// `fields` is NULL for a message without fields, and NULL + 0 is undefined in C.
static inline const Field *fields_end(const ProtobufCMessageDescriptor *type) {
    return type->n_fields ? type->fields + type->n_fields : type->fields;
}

// The size of one value in memory.
size_t field_size(const Field *field);
// How many values are set: 0 or 1 unless the field is repeated. A NULL message has none.
size_t field_count(const ProtobufCMessage *message, const Field *field);
const void *field_value(const ProtobufCMessage *message, const Field *field, size_t index);
// Marks a single field as set, or extends a repeated one. Returns where the value goes.
void *field_add(Arena *arena, ProtobufCMessage *message, const Field *field);
// The other field of the same oneof that is set, or NULL.
const Field *field_rival(const ProtobufCMessage *message, const Field *field);
const Field *field_named(const ProtobufCMessageDescriptor *type, const char *name, size_t length);

ProtobufCMessage *field_new_message(Arena *arena, const ProtobufCMessageDescriptor *type);
