#include "jail/stage/checksum.h"

#include "jail/base/fd.h"
#include "jail/config/allocator.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

// Field 15 as a fixed32: one byte for the tag, and four for the value.
enum { CHECKSUM_TAG = 15 << 3 | PROTOBUF_C_WIRE_TYPE_32BIT, FIELD_SIZE = 5 };

uint32_t checksum_pack(Buffer *out, const ProtobufCMessage *message) {
    size_t size = protobuf_c_message_get_packed_size(message);
    uint8_t *packed = (uint8_t *)buffer_reserve(out, size);
    protobuf_c_message_pack(message, packed);
    uint32_t checksum = (uint32_t)crc32_z(0, packed, size), stored = htole32(checksum);
    buffer_set_length(out, out->length + size);
    buffer_add_byte(out, CHECKSUM_TAG);
    buffer_add(out, &stored, sizeof stored);
    return checksum;
}

void *checksum_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, const char *data,
                      size_t length, uint32_t *checksum) {
    uint32_t stored = 0;
    if (length < FIELD_SIZE || data[length - FIELD_SIZE] != CHECKSUM_TAG)
        return NULL;
    length -= FIELD_SIZE;
    memcpy(&stored, data + length + 1, sizeof stored);
    if (le32toh(stored) != crc32_z(0, (const uint8_t *)data, length))
        return NULL;
    if (checksum)
        *checksum = le32toh(stored);
    ProtobufCAllocator allocator = arena_allocator(arena);
    return protobuf_c_message_unpack(type, &allocator, length, (const uint8_t *)data);
}

int file_replace(int folder, const char *name, const Buffer *bytes) {
    AUTO_ARENA Arena arena = {0};
    const char *fresh = arena_printf(&arena, "%s.new", name);
    AUTO_CLOSE int file = openat(folder, fresh, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file >= 0 && fd_write_all(file, bytes->data, bytes->length) == 0 &&
        renameat(folder, fresh, folder, name) == 0)
        return 0;
    int saved = errno;
    unlinkat(folder, fresh, 0);
    errno = saved;
    return -1;
}
