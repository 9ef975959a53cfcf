// git's binary patch: the new contents, deflated, in base 85.
#include "cli/review/patch_parts.h"

#include <errno.h>
#include <inttypes.h>
#include <zlib.h>

enum { CHUNK = 65536, LINE_BYTES = 52 };

// A letter for the number of bytes, then five digits for every four of them.
static void add_encoded_line(Patch *patch, const unsigned char *bytes, size_t size) {
    static const char digits[] =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    char line[1 + LINE_BYTES / 4 * 5] = {(char)(size <= 26 ? 'A' + size - 1 : 'a' + size - 27)};
    size_t length = 1;
    for (size_t at = 0; at < size; at += 4, length += 5) {
        uint32_t group = 0;
        for (size_t i = at; i < at + 4; i++)
            group = group << 8 | (i < size ? bytes[i] : 0U);
        for (size_t i = 5; i-- > 0; group /= 85)
            line[length + i] = digits[group % 85];
    }
    patch_line(patch, STYLE_PLAIN, "", line, length);
}

static void deflate_piece(Patch *patch, z_stream *stream, const Buffer *piece, Buffer *deflated) {
    bool last = !piece->length;
    stream->next_in = (unsigned char *)piece->data;
    stream->avail_in = (unsigned)piece->length;
    do {
        stream->next_out = (unsigned char *)buffer_reserve(deflated, CHUNK);
        stream->avail_out = CHUNK;
        deflate(stream, last ? Z_FINISH : Z_NO_FLUSH);
        buffer_set_length(deflated, deflated->length + CHUNK - stream->avail_out);
    } while (!stream->avail_out);
    size_t at = 0;
    for (size_t left; (left = deflated->length - at) >= LINE_BYTES || (last && left);) {
        size_t size = left < LINE_BYTES ? left : LINE_BYTES;
        add_encoded_line(patch, (const unsigned char *)deflated->data + at, size);
        at += size;
    }
    buffer_consume(deflated, at);
}

int patch_add_literal(Patch *patch, const Blob *blob, Error *err) {
    CLEANUP(deflateEnd) z_stream stream = {0};
    AUTO_BUFFER Buffer piece = {0};
    AUTO_BUFFER Buffer deflated = {0};
    if (deflateInit(&stream, Z_BEST_SPEED) != Z_OK)
        return fail(err, ENOMEM, "cannot start to compress");
    patch_printf(patch, STYLE_PLAIN, "literal %" PRIu64, blob->size);
    uint64_t offset = 0;
    do {
        if (blob_read_piece(blob, offset, &piece, err) < 0)
            return -1;
        deflate_piece(patch, &stream, &piece, &deflated);
        offset += piece.length;
    } while (piece.length);
    patch_line(patch, STYLE_PLAIN, "", "", 0);
    // Check that the data is what blob_id() hashed. A write through mmap() may not update the
    // file's times, and git rejects data that does not match its id.
    return stream.adler == blob->checksum ? 0 : blob_fail_changed(blob, err);
}
