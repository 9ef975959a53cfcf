// text_differences(): describes on one line how two messages differ, field by field.
#include "jail/config/text/print.h"

#include <string.h>

enum { MOST_LISTED = 5 };

typedef struct {
    Buffer *out;
    size_t start; // where this report begins in `out`
    Arena *arena;
} Report;

static void begin_item(const Report *report, const char *path) {
    buffer_printf(report->out, "%s%s", report->out->length > report->start ? "; " : "", path);
}

static Strings printed_values(Arena *arena, const ProtobufCMessage *message, const Field *field) {
    Strings values = {0};
    AUTO_BUFFER Buffer text = {0};
    for (size_t i = 0; i < field_count(message, field); i++) {
        buffer_set_length(&text, 0);
        print_value(&text, field, field_value(message, field, i));
        strings_add(arena, &values, buffer_text(&text));
    }
    return values;
}

static bool equal(const Strings *left, const Strings *right) {
    if (left->count != right->count)
        return false;
    for (size_t i = 0; i < left->count; i++)
        if (strcmp(left->items[i], right->items[i]) != 0)
            return false;
    return true;
}

static int compare_texts(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void sort(Strings *values) {
    if (values->count)
        qsort(values->items, values->count, sizeof(char *), compare_texts);
}

// Reports the values of the sorted list `all` that have no partner in the sorted list `known`.
static void report_surplus(const Report *report, const char *path, const char *verb,
                           const Strings *all, const Strings *known) {
    size_t found = 0;
    for (size_t i = 0, j = 0; i < all->count; i++) {
        while (j < known->count && strcmp(known->items[j], all->items[i]) < 0)
            j++;
        if (j < known->count && strcmp(known->items[j], all->items[i]) == 0) {
            j++;
            continue;
        }
        if (!found)
            begin_item(report, path);
        if (++found <= MOST_LISTED)
            buffer_printf(report->out, "%s%s", found == 1 ? verb : ", ", all->items[i]);
    }
    if (found > MOST_LISTED)
        buffer_printf(report->out, " and %zu more", found - MOST_LISTED);
}

static void report_lists(const Report *report, const char *path, Strings *before, Strings *after) {
    sort(before);
    sort(after);
    if (equal(before, after)) {
        begin_item(report, path);
        buffer_add_text(report->out, " is in another order");
    }
    report_surplus(report, path, " has the extra ", before, after);
    report_surplus(report, path, " lacks ", after, before);
}

static const ProtobufCMessage *nested(const ProtobufCMessage *message, const Field *field) {
    if (!field_count(message, field))
        return NULL;
    return *(const ProtobufCMessage *const *)field_value(message, field, 0);
}

// Either message may be NULL.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the messages
static void compare(const Report *report, const char *prefix,
                    const ProtobufCMessageDescriptor *type, const ProtobufCMessage *before,
                    const ProtobufCMessage *after) {
    for (const Field *field = type->fields; field != fields_end(type); field++) {
        Strings old = printed_values(report->arena, before, field);
        Strings new = printed_values(report->arena, after, field);
        if (equal(&old, &new))
            continue;
        const char *path = arena_printf(report->arena, "%s%s", prefix, field->name);
        size_t length = report->out->length;
        if (field_is_repeated(field))
            report_lists(report, path, &old, &new);
        else if (field_is_message(field))
            compare(report, arena_printf(report->arena, "%s.", path), field->descriptor,
                    nested(before, field), nested(after, field));
        if (report->out->length > length)
            continue;
        // A scalar, or an empty message against none.
        begin_item(report, path);
        buffer_printf(report->out, " is %s, not %s", old.count ? old.items[0] : "unset",
                      new.count ? new.items[0] : "unset");
    }
}

void text_differences(Buffer *out, const ProtobufCMessage *before, const ProtobufCMessage *after) {
    AUTO_ARENA Arena arena = {0};
    compare(&(Report){out, out->length, &arena}, "", before->descriptor, before, after);
}
