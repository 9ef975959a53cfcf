#include "jail/files/lines.h"

#include <string.h>

size_t lines_count(const char *data, size_t length) {
    enum { BLOCK = 128 }; // a fixed length and a byte-wide sum let the compiler vectorize it
    size_t count = 0, done = 0;
    for (; done + BLOCK <= length; done += BLOCK) {
        unsigned char sum = 0;
        for (size_t i = 0; i < BLOCK; i++)
            sum += data[done + i] == '\n';
        count += sum;
    }
    for (; done < length; done++)
        count += data[done] == '\n';
    return count;
}

size_t lines_skip(const char *data, size_t length, uint64_t *count) {
    size_t offset = 0;
    for (; *count; --*count) {
        const char *end = memchr(data + offset, '\n', length - offset);
        if (!end)
            return length;
        offset = (size_t)(end - data) + 1;
    }
    return offset;
}
