#include "jail/base/utf8.h"

uint32_t utf8_value(const char *sequence, size_t size) {
    const unsigned char *bytes = (const unsigned char *)sequence;
    uint32_t point = size == 1 ? bytes[0] : bytes[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++)
        point = point << 6 | (bytes[i] & 0x3fU);
    return point;
}

size_t utf8_sequence(const char *data, size_t length) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)data;
    if (!length || bytes[0] < 0x80)
        return length ? 1 : 0;
    size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || size > length)
        return 0;
    for (size_t i = 1; i < size; i++)
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
    uint32_t point = utf8_value(data, size);
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[size] || point > 0x10ffff || surrogate ? 0 : size;
}

static size_t valid_prefix(const char *data, size_t length) {
    size_t at = 0;
    for (size_t step; (step = utf8_sequence(data + at, length - at)) > 0;)
        at += step;
    return at;
}

bool utf8_valid(const char *data, size_t length) {
    return !length || valid_prefix(data, length) == length;
}

void utf8_add_repaired(Buffer *out, const char *data, size_t length) {
    for (size_t at = 0; at < length; at++) {
        size_t valid = valid_prefix(data + at, length - at);
        buffer_add(out, data + at, valid);
        at += valid;
        if (at < length)
            buffer_add_text(out, "\xef\xbf\xbd");
    }
}

size_t utf8_safe_cut(const char *data, size_t length) {
    for (size_t back = 1; back <= 3 && back <= length; back++)
        if ((unsigned char)data[length - back] >= 0xc0) // the first byte of a sequence
            return length - back;
    return length;
}
