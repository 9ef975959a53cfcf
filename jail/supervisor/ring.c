#include "jail/supervisor/ring.h"

#include "jail/wire/protocol.h"

#include <string.h>

static size_t smaller(uint64_t one, uint64_t other) {
    return one < other ? one : other;
}

static void grow(Ring *ring, uint64_t needed) {
    size_t capacity = ring->capacity ? ring->capacity : 256;
    while (capacity < smaller(needed, PROTOCOL_RING))
        capacity *= 2;
    if (capacity != ring->capacity)
        ring->bytes = xrealloc(ring->bytes, capacity);
    ring->capacity = capacity;
}

static bool is_stderr_at(const Ring *ring, size_t at) {
    return ring->stderr_bits && ring->stderr_bits[at / 8] >> at % 8 & 1;
}

void ring_add(Ring *ring, const void *data, size_t length, bool is_stderr) {
    grow(ring, ring->end + length);
    if (is_stderr && !ring->stderr_bits)
        ring->stderr_bits = xcalloc(PROTOCOL_RING / 8, 1);
    for (size_t done = 0; done < length;) {
        size_t at = ring->end % PROTOCOL_RING, part = smaller(length - done, PROTOCOL_RING - at);
        memcpy(ring->bytes + at, (const uint8_t *)data + done, part);
        for (size_t i = at; ring->stderr_bits && i < at + part; i++)
            if (is_stderr_at(ring, i) != is_stderr)
                ring->stderr_bits[i / 8] ^= (uint8_t)(1 << i % 8);
        ring->end += part;
        done += part;
    }
}

uint64_t ring_start(const Ring *ring) {
    return ring->end - smaller(ring->end, PROTOCOL_RING);
}

RingPiece ring_read(const Ring *ring, uint64_t offset, size_t most) {
    size_t at = offset % PROTOCOL_RING;
    RingPiece piece = {ring->bytes + at,
                       smaller(smaller(most, ring->end - offset), PROTOCOL_RING - at),
                       is_stderr_at(ring, at)};
    for (size_t i = 1; ring->stderr_bits && i < piece.length; i++)
        if (is_stderr_at(ring, at + i) != piece.is_stderr)
            piece.length = i;
    return piece;
}

void ring_free(Ring *ring) {
    free(ring->bytes);
    free(ring->stderr_bits);
    *ring = (Ring){0};
}
