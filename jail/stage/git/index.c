// The format is in gitformat-index(5). Two files that stage the same have their entries at the same
// offsets, so one is parsed and the other only compared with it.
#include "jail/stage/git/index.h"

#include <endian.h>
#include <stdint.h>
#include <string.h>

enum { HEADER_BYTES = 12, MODE_AT = 24, ID_AT = 40, EXTENDED_FLAG = 0x40 };

static uint32_t number_at(const Buffer *index, size_t at) {
    uint32_t number = 0;
    memcpy(&number, index->data + at, sizeof number);
    return be32toh(number);
}

// Where the entry that starts at `at` ends, or 0 if it is cut short.
static size_t entry_end(const Buffer *index, size_t at, size_t id_bytes) {
    const unsigned char *bytes = (const unsigned char *)index->data;
    bool is_padded = number_at(index, 4) < 4;
    size_t name = at + ID_AT + id_bytes + 2;
    if (name >= index->length)
        return 0;
    name += bytes[name - 2] & EXTENDED_FLAG ? 2 : 0;
    // In version 4 the name starts with a varint, in which each byte but the last has its top bit
    // set.
    for (bool more = !is_padded; more && name < index->length;)
        more = bytes[name++] & 0x80;
    if (name >= index->length)
        return 0;
    size_t end = name + strlen(index->data + name) + 1;
    end = is_padded ? at + (end - at + 7) / 8 * 8 : end;
    return end <= index->length ? end : 0;
}

static bool same_range(const Buffer *left, const Buffer *right, size_t from, size_t to) {
    return to <= right->length && memcmp(left->data + from, right->data + from, to - from) == 0;
}

// A split index keeps most of its entries in another file, which its first extensions name.
static bool is_split(const Buffer *index, size_t at) {
    for (; at + 8 <= index->length; at += 8 + (size_t)number_at(index, at + 4))
        if (memcmp(index->data + at, "link", 4) == 0)
            return true;
    return false;
}

bool index_is_same(const Buffer *left, const Buffer *right, bool sha256) {
    if (left->length == right->length &&
        memcmp(buffer_text(left), buffer_text(right), left->length) == 0)
        return true;
    if (left->length < HEADER_BYTES || !same_range(left, right, 0, HEADER_BYTES))
        return false;
    size_t at = HEADER_BYTES;
    for (uint32_t left_over = number_at(left, 8); left_over; left_over--) {
        size_t end = entry_end(left, at, sha256 ? 32 : 20);
        if (!end || !same_range(left, right, at + ID_AT, end) ||
            !same_range(left, right, at + MODE_AT, at + MODE_AT + 4))
            return false;
        at = end;
    }
    return !is_split(left, at) && !is_split(right, at);
}
