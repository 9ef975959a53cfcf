// An entry is a Base with its checksum, after its length in four little-endian bytes.
#include "jail/stage/journal.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/bases.h"
#include "jail/stage/checksum.h"
#include "jail/stage/compare.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define JOURNAL "journal"

int journal_begin(const Layer *layer) {
    return openat(layer->folder, JOURNAL, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

static void append(int journal, const Stockade__Base *entry) {
    AUTO_BUFFER Buffer bytes = {0};
    uint32_t length = 0;
    buffer_add(&bytes, &length, sizeof length);
    checksum_pack(&bytes, &entry->base);
    length = htole32((uint32_t)(bytes.length - sizeof length));
    memcpy(bytes.data, &length, sizeof length);
    if (journal >= 0)
        (void)!fd_write_all(journal, bytes.data, bytes.length);
}

void journal_add(int journal, const Change *change, const Node *made) {
    Stockade__Base entry = STOCKADE__BASE__INIT;
    entry.path = (char *)change->path;
    PROTO_SET(&entry, host_mode, made->mode);
    PROTO_SET(&entry, host_inode, made->inode);
    PROTO_SET(&entry, host_mtime, made->mtime);
    PROTO_SET(&entry, host_size, made->size);
    PROTO_SET(&entry, staged_ctime, change->staged.ctime);
    append(journal, &entry);
}

void journal_add_copy(int journal, const Change *change, const Node *copy) {
    Stockade__Base entry = STOCKADE__BASE__INIT;
    entry.path = (char *)change->path;
    base_set_host(&entry, &change->host);
    PROTO_SET(&entry, copy_mtime, copy->mtime);
    PROTO_SET(&entry, copy_size, copy->size);
    append(journal, &entry);
}

void journal_end(const Layer *layer) {
    unlinkat(layer->folder, JOURNAL, 0);
}

bool journal_exists(const Layer *layer) {
    return faccessat(layer->folder, JOURNAL, F_OK, 0) == 0;
}

// Updates a Base if the entry's step was carried out. The rename changed the draft's ctime, so it
// is recognized by its inode, mtime and size.
static void replay_entry(const Layer *layer, const Stockade__Base *entry) {
    Stockade__Base *base = bases_find(layer, entry->path);
    AUTO_CLOSE int parent = stage_open_parent(layer->host, entry->path);
    Node host;
    if (!base || (parent < 0 && errno != ENOENT && errno != ENOTDIR) ||
        node_read(parent, path_name(entry->path), false, &host) < 0 ||
        host.inode != entry->host_inode || host.mode != entry->host_mode)
        return;
    // If the mtime or size differs, this may be a new file of the host's that reuses the draft's
    // inode number.
    if (!S_ISDIR(host.mode) && (host.mtime != entry->host_mtime || host.size != entry->host_size))
        return;
    base_set_host(base, &host);
    PROTO_SET(base, stale, false);
    // Not settled if this was only the removal before a change of file type: the jail's version has
    // yet to be copied.
    PROTO_SET(base, settled, host.mode || !entry->staged_ctime);
    PROTO_SET(base, staged_ctime, entry->staged_ctime);
}

static void replay_copy(const Layer *layer, const Stockade__Base *entry) {
    Stockade__Base *base = bases_find(layer, entry->path);
    AUTO_CLOSE int parent = stage_open_parent(layer->upper, entry->path);
    Node copy;
    if (!base || node_read(parent, path_name(entry->path), true, &copy) < 0 ||
        ((copy.mode ^ entry->host_mode) & (S_IFMT | ACCESSPERMS)) ||
        copy.mtime != entry->copy_mtime || copy.size != entry->copy_size)
        return;
    base_set_host(base, &(Node){.mode = entry->host_mode,
                                .size = entry->host_size,
                                .inode = entry->host_inode,
                                .mtime = entry->host_mtime,
                                .ctime = entry->host_ctime,
                                .links = entry->host_links});
    PROTO_SET(base, stale, false);
    PROTO_SET(base, settled, true);
    PROTO_SET(base, left, false);
    PROTO_SET(base, shared, true);
    PROTO_SET(base, staged_ctime, copy.ctime);
}

int journal_replay(Layer *layer, Error *err) {
    AUTO_BUFFER Buffer bytes = {0};
    if (buffer_read_file(&bytes, layer->folder, JOURNAL, 1 << 30) < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "cannot read the layer's " JOURNAL);
    uint32_t length = 0;
    for (size_t at = 0; at + sizeof length <= bytes.length; at += length) {
        AUTO_ARENA Arena arena = {0};
        memcpy(&length, bytes.data + at, sizeof length);
        length = le32toh(length);
        at += sizeof length;
        const Stockade__Base *entry = length <= bytes.length - at
                                          ? checksum_unpack(&arena, &stockade__base__descriptor,
                                                            bytes.data + at, length, NULL)
                                          : NULL;
        if (!entry || !entry->path)
            break;
        if (entry->has_copy_mtime)
            replay_copy(layer, entry);
        else
            replay_entry(layer, entry);
    }
    if (layer_flush_host(layer, err) < 0 || bases_save(layer, err) < 0)
        return -1;
    journal_end(layer);
    return 0;
}
