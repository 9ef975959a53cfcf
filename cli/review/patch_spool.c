#include "cli/review/patch_spool.h"

#include "cli/print.h"

#include "jail/base/fd.h"
#include "jail/base/utf8.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

enum { MAX_TAIL = 1 << 20, PIECE = 65536 };

void spool_spill(Spool *spool) {
    if (spool->tail.length < MAX_TAIL || spool->file_failed)
        return;
    if (!spool->file)
        spool->file = tmpfile();
    sighandler_t handler = signal(SIGXFSZ, SIG_IGN); // treat RLIMIT_FSIZE like a full disk
    spool->file_failed =
        !spool->file || lseek(fileno(spool->file), (off_t)spool->in_file, SEEK_SET) < 0 ||
        fd_write_all(fileno(spool->file), spool->tail.data, spool->tail.length) < 0;
    (void)signal(SIGXFSZ, handler);
    if (spool->file_failed)
        return;
    spool->in_file += spool->tail.length;
    buffer_set_length(&spool->tail, 0);
}

static int add_to_buffer(const char *data, size_t size, void *buffer) {
    buffer_add(buffer, data, size);
    return 0;
}

static void add_json(Buffer *out, json_t *value, size_t flags) {
    if (json_dump_callback(value, add_to_buffer, out, flags) < 0)
        abort(); // out of memory
    json_decref(value);
}

void spool_add_json(Spool *spool, json_t *value, size_t flags) {
    add_json(&spool->tail, value, flags);
}

uint64_t spool_length(const Spool *spool) {
    return spool->in_file + spool->tail.length;
}

void spool_truncate(Spool *spool, uint64_t length) {
    if (length < spool->in_file)
        spool->in_file = length;
    buffer_set_length(&spool->tail, length - spool->in_file);
}

// Puts the piece at `offset` into `piece`. It splits no character.
static int read_piece(const Spool *spool, uint64_t offset, Buffer *piece, Error *err) {
    uint64_t total = spool_length(spool), end = total - offset < PIECE ? total : offset + PIECE;
    buffer_set_length(piece, 0);
    if (offset < spool->in_file) {
        size_t size = (end < spool->in_file ? end : spool->in_file) - offset;
        errno = EIO; // for a short read
        if (pread(fileno(spool->file), buffer_reserve(piece, size), size, (off_t)offset) !=
            (ssize_t)size)
            return fail_errno(err, "cannot read the output back from its temporary file");
        buffer_set_length(piece, size);
        offset += size;
    }
    if (offset < end)
        buffer_add(piece, spool->tail.data + (offset - spool->in_file), end - offset);
    if (end < total)
        buffer_set_length(piece, utf8_safe_cut(piece->data, piece->length));
    return 0;
}

int spool_print(const Spool *spool, Error *err) {
    AUTO_BUFFER Buffer piece = {0};
    for (uint64_t offset = 0; offset < spool_length(spool); offset += piece.length)
        if (read_piece(spool, offset, &piece, err) < 0 || print_text(&piece, err) < 0)
            return -1;
    return 0;
}

int spool_print_escaped(const Spool *spool, Error *err) {
    AUTO_BUFFER Buffer piece = {0};
    AUTO_BUFFER Buffer quoted = {0};
    for (uint64_t offset = 0; offset < spool_length(spool); offset += piece.length) {
        if (read_piece(spool, offset, &piece, err) < 0)
            return -1;
        buffer_set_length(&quoted, 0);
        add_json(&quoted, json_bytes(piece.data, piece.length), JSON_ENCODE_ANY);
        if (print_text(&(Buffer){.data = quoted.data + 1, .length = quoted.length - 2}, err) < 0)
            return -1;
    }
    return 0;
}

void spool_free(Spool *spool) {
    if (spool->file)
        (void)fclose(spool->file);
    buffer_free(&spool->tail);
    *spool = (Spool){0};
}
