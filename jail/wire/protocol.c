// protobuf-c is lenient: it keeps unknown fields and enum values, cuts a string at its first NUL,
// and lets the last of two values win. Each would let a request mean less than its sender meant, so
// the bytes are checked against the schema before protobuf-c sees them.
#include "jail/wire/protocol.h"

#include "jail/config/allocator.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

typedef struct {
    const uint8_t *at, *end;
} Bytes;

bool protocol_is_legacy(const Buffer *packet) {
    // The tag of a field numbered below 16 is a single byte, and every other tag is longer.
    return packet->length && (uint8_t)packet->data[0] < 0x80;
}

static bool take_varint(Bytes *bytes, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && bytes->at < bytes->end; shift += 7) {
        uint8_t byte = *bytes->at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return shift < 63 || byte <= 1;
    }
    return false;
}

static bool take_bytes(Bytes *bytes, uint64_t length, Bytes *taken) {
    if (length > (uint64_t)(bytes->end - bytes->at))
        return false;
    *taken = (Bytes){bytes->at, bytes->at + length};
    bytes->at = taken->end;
    return true;
}

// Takes a field's value: a varint into `number`, anything else into `content`. Returns false if it
// is cut short, does not fit its type, or has another wire type, as a packed list does.
static bool take_value(Bytes *bytes, ProtobufCType type, uint64_t wire_type, uint64_t *number,
                       Bytes *content) {
    bool is_varint = wire_type == PROTOBUF_C_WIRE_TYPE_VARINT;
    switch (type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED && take_varint(bytes, number) &&
               take_bytes(bytes, *number, content);
    case PROTOBUF_C_TYPE_DOUBLE:
        return wire_type == PROTOBUF_C_WIRE_TYPE_64BIT && take_bytes(bytes, 8, content);
    case PROTOBUF_C_TYPE_BOOL:
        return is_varint && take_varint(bytes, number) && *number <= 1;
    case PROTOBUF_C_TYPE_UINT32:
        return is_varint && take_varint(bytes, number) && *number <= UINT32_MAX;
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_ENUM:
        return is_varint && take_varint(bytes, number) && (int64_t)*number == (int32_t)*number;
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
        return is_varint && take_varint(bytes, number);
    default: // no schema uses the other types
        return false;
    }
}

// The bit that stands for a field among those seen. The members of a oneof share one.
static uint64_t field_bit(const ProtobufCMessageDescriptor *type,
                          const ProtobufCFieldDescriptor *field) {
    const ProtobufCFieldDescriptor *first = field;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        for (first = type->fields; first->quantifier_offset != field->quantifier_offset;)
            first++;
    return (uint64_t)1 << (first - type->fields) % 64;
}

// NOLINTNEXTLINE(misc-no-recursion): the schema bounds the depth
static int check(const ProtobufCMessageDescriptor *type, Bytes bytes, Error *err) {
    const char *name = type->short_name;
    uint64_t seen = 0;
    for (size_t count = 0; bytes.at < bytes.end; count++) {
        uint64_t tag = 0, number = 0;
        Bytes content = {bytes.at, bytes.at};
        if (count == PROTOCOL_MAX_FIELDS)
            return fail(err, EBADMSG, "%s has over %d fields", name, PROTOCOL_MAX_FIELDS);
        if (!take_varint(&bytes, &tag) || tag > UINT32_MAX)
            return fail(err, EBADMSG, "%s is malformed", name);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
        if (!field)
            return fail(err, ENOTSUP, "%s has the unknown field %" PRIu64, name, tag >> 3);
        if (!take_value(&bytes, field->type, tag & 7, &number, &content))
            return fail(err, EBADMSG, "%s.%s is malformed", name, field->name);
        if (field->label != PROTOBUF_C_LABEL_REPEATED && (seen & field_bit(type, field)))
            return fail(err, EBADMSG, "%s.%s repeats or contradicts a field", name, field->name);
        seen |= field_bit(type, field);
        if (field->type == PROTOBUF_C_TYPE_ENUM &&
            !protobuf_c_enum_descriptor_get_value(field->descriptor, (int)number))
            return fail(err, ENOTSUP, "%s.%s has the unknown value %d", name, field->name,
                        (int)number);
        if (field->type == PROTOBUF_C_TYPE_STRING && memchr(content.at, 0, number))
            return fail(err, EBADMSG, "%s.%s holds a NUL", name, field->name);
        if (field->type == PROTOBUF_C_TYPE_MESSAGE && check(field->descriptor, content, err) < 0)
            return -1;
    }
    return 0;
}

void *protocol_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, const Buffer *packed,
                      Error *err) {
    const uint8_t *data = (const uint8_t *)buffer_text(packed);
    if (check(type, (Bytes){data, data + packed->length}, err) < 0)
        return NULL;
    ProtobufCAllocator allocator = arena_allocator(arena);
    void *message = protobuf_c_message_unpack(type, &allocator, packed->length, data);
    if (!message)
        error_set(err, EBADMSG, "%s is malformed or lacks a required field", type->short_name);
    return message;
}

Stockade__FailureCode protocol_failure_code(int code) {
    switch (code) {
    case EINVAL:
    case EBADMSG:
    case EMSGSIZE:
    case EFBIG:
        return STOCKADE__FAILURE_CODE__FAILURE_INVALID;
    case ENOTSUP:
        return STOCKADE__FAILURE_CODE__FAILURE_UNSUPPORTED;
    case EPERM:
        return STOCKADE__FAILURE_CODE__FAILURE_NOT_PERMITTED;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOBUFS:
        return STOCKADE__FAILURE_CODE__FAILURE_EXHAUSTED;
    default:
        return STOCKADE__FAILURE_CODE__FAILURE_INTERNAL;
    }
}

int protocol_terminal_size(const Stockade__TerminalSize *size, struct winsize *out, Error *err) {
    *out = (struct winsize){.ws_row = 24, .ws_col = 80};
    if (!size)
        return 0;
    if ((size->rows | size->columns | size->width_pixels | size->height_pixels) > UINT16_MAX)
        return fail(err, EINVAL, "each part of a TerminalSize is at most %d", UINT16_MAX);
    *out = (struct winsize){(uint16_t)size->rows, (uint16_t)size->columns,
                            (uint16_t)size->width_pixels, (uint16_t)size->height_pixels};
    return 0;
}

uint64_t protocol_duration(uint64_t ms) {
    const uint64_t longest = (uint64_t)1 << 62;
    return ms < longest ? ms : longest;
}
