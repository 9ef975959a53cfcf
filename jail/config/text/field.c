#include "jail/config/text/field.h"

#include <string.h>

#define MEMBER(type, message, offset) ((type *)((char *)(message) + (offset)))

static bool in_oneof(const Field *field) {
    return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
}

size_t field_size(const Field *field) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        return sizeof(uint32_t);
    }
}

size_t field_count(const ProtobufCMessage *message, const Field *field) {
    if (!message)
        return 0;
    if (field_is_repeated(field))
        return *MEMBER(size_t, message, field->quantifier_offset);
    if (in_oneof(field))
        return *MEMBER(uint32_t, message, field->quantifier_offset) == field->id;
    if (field_is_message(field) || field->type == PROTOBUF_C_TYPE_STRING) {
        const void *pointer = *MEMBER(void *, message, field->offset);
        return pointer && pointer != field->default_value;
    }
    return !field->quantifier_offset || *MEMBER(int, message, field->quantifier_offset);
}

const void *field_value(const ProtobufCMessage *message, const Field *field, size_t index) {
    if (!field_is_repeated(field))
        return MEMBER(void, message, field->offset);
    return *MEMBER(char *, message, field->offset) + index * field_size(field);
}

void *field_add(Arena *arena, ProtobufCMessage *message, const Field *field) {
    if (field_is_repeated(field)) {
        size_t *count = MEMBER(size_t, message, field->quantifier_offset);
        char **items = MEMBER(char *, message, field->offset);
        *items = arena_grow(arena, *items, *count, field_size(field));
        return *items + (*count)++ * field_size(field);
    }
    void *value = MEMBER(void, message, field->offset);
    if (in_oneof(field) && !field_count(message, field))
        memset(value, 0, field_size(field)); // clear the bytes of the oneof's previous member
    if (field->quantifier_offset)
        *MEMBER(uint32_t, message, field->quantifier_offset) = in_oneof(field) ? field->id : 1;
    return value;
}

const Field *field_rival(const ProtobufCMessage *message, const Field *field) {
    if (!in_oneof(field) || field_count(message, field))
        return NULL;
    uint32_t id = *MEMBER(uint32_t, message, field->quantifier_offset);
    return protobuf_c_message_descriptor_get_field(message->descriptor, id);
}

const Field *field_named(const ProtobufCMessageDescriptor *type, const char *name, size_t length) {
    for (const Field *field = type->fields; field != fields_end(type); field++)
        if (field->name[0] == name[0] && strncmp(field->name, name, length) == 0 &&
            !field->name[length])
            return field;
    return NULL;
}

ProtobufCMessage *field_new_message(Arena *arena, const ProtobufCMessageDescriptor *type) {
    ProtobufCMessage *message = arena_alloc(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}
