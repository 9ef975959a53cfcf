// Prints a message as protobuf text format that parses back to an equal message.
#include "jail/config/text/print.h"

#include "jail/config/text/show.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void print_quoted(Buffer *out, const char *text, size_t length) {
    buffer_add_byte(out, '"');
    size_t start = 0;
    for (size_t at = 0; at < length; at++) {
        if (text[at] != '"' && text[at] != '\\')
            continue;
        show_text(out, text + start, at - start);
        buffer_add_byte(out, '\\');
        start = at;
    }
    if (length)
        show_text(out, text + start, length - start);
    buffer_add_byte(out, '"');
}

void text_quote(Buffer *out, const char *text) {
    print_quoted(out, text, strlen(text));
}

// With no more digits than it takes to read the same number back.
static void print_float(Buffer *out, double number, bool narrow) {
    char text[32];
    for (int digits = narrow ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, number);
        double read = strtod(text, NULL);
        if (narrow ? (float)read == number : read == number)
            break;
    }
    buffer_add_text(out, text);
}

static void print_integer(Buffer *out, const Field *field, const void *value) {
    bool wide = field_size(field) == sizeof(uint64_t);
    if (field_is_unsigned(field))
        buffer_printf(out, "%" PRIu64, wide ? *(const uint64_t *)value : *(const uint32_t *)value);
    else
        buffer_printf(out, "%" PRId64, wide ? *(const int64_t *)value : *(const int32_t *)value);
}

static void print_enum(Buffer *out, const Field *field, const void *value) {
    const ProtobufCEnumDescriptor *type = field->descriptor;
    for (size_t i = 0; i < type->n_values; i++) {
        if (type->values[i].value == *(const int *)value) {
            buffer_add_text(out, type->values[i].name);
            return;
        }
    }
    print_integer(out, field, value);
}

// NOLINTBEGIN(misc-no-recursion): as deep as the message
// protobuf-c keeps the fields sorted by number.
static void print_fields(Buffer *out, const ProtobufCMessage *message, char separator) {
    const ProtobufCMessageDescriptor *type = message->descriptor;
    for (const Field *field = type->fields; field != fields_end(type); field++) {
        for (size_t i = 0; i < field_count(message, field); i++) {
            buffer_add_text(out, field->name);
            buffer_add_text(out, field_is_message(field) ? " " : ": ");
            print_value(out, field, field_value(message, field, i));
            buffer_add_byte(out, separator);
        }
    }
}

static void print_message(Buffer *out, const ProtobufCMessage *message) {
    buffer_add_text(out, "{ ");
    size_t empty = out->length;
    print_fields(out, message, ' ');
    if (out->length == empty)
        buffer_set_length(out, empty - 1);
    buffer_add_byte(out, '}');
}

void print_value(Buffer *out, const Field *field, const void *value) {
    const ProtobufCBinaryData *bytes = NULL;
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        print_message(out, *(const ProtobufCMessage *const *)value);
        break;
    case PROTOBUF_C_TYPE_STRING:
        text_quote(out, *(const char *const *)value);
        break;
    case PROTOBUF_C_TYPE_BYTES:
        bytes = value;
        print_quoted(out, (const char *)bytes->data, bytes->len);
        break;
    case PROTOBUF_C_TYPE_FLOAT:
        print_float(out, *(const float *)value, true);
        break;
    case PROTOBUF_C_TYPE_DOUBLE:
        print_float(out, *(const double *)value, false);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        buffer_add_text(out, *(const protobuf_c_boolean *)value ? "true" : "false");
        break;
    case PROTOBUF_C_TYPE_ENUM:
        print_enum(out, field, value);
        break;
    default:
        print_integer(out, field, value);
    }
}
// NOLINTEND(misc-no-recursion)

void text_print(Buffer *out, const ProtobufCMessage *message) {
    print_fields(out, message, '\n');
}
