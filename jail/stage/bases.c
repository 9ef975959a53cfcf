#include "jail/stage/bases.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/config/allocator.h"
#include "jail/stage/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define BASES "bases"
#define NOTED "noted"
#define RESERVE "reserve"

enum { MOST_BYTES = 1 << 30, MOST_QUICK_BYTES = 16 << 10, NOTED_BYTES = 64 };
// The reserve holds one copy of the bases plus this much, for the Bases of the changes that filled
// the disk.
enum { SPARE_BYTES = 64 << 10 };

static int compare_bases(const void *left, const void *right) {
    return path_compare((*(Stockade__Base *const *)left)->path,
                        (*(Stockade__Base *const *)right)->path);
}

static int compare_inodes(const void *left, const void *right) {
    uint64_t first = (*(Stockade__Base *const *)left)->host_inode,
             second = (*(Stockade__Base *const *)right)->host_inode;
    return (first > second) - (first < second);
}

static void sort_bases(Layer *layer) {
    if (layer->bases->n_unlinked)
        qsort(layer->bases->unlinked, layer->bases->n_unlinked, sizeof(Stockade__Base *),
              compare_inodes);
    layer->sorted = layer->bases->n_items;
    if (layer->sorted)
        qsort(layer->bases->items, layer->sorted, sizeof(Stockade__Base *), compare_bases);
}

static int64_t nanoseconds(struct timespec time) {
    return time.tv_sec * SECOND + time.tv_nsec;
}

// Version 1 has no checksum, and its mtime is its `noted_at`.
static Stockade__Bases *unpack_version_1(Layer *layer, const Buffer *packed,
                                         const struct stat *file) {
    const int64_t longest_tick = SECOND / 100;
    ProtobufCAllocator allocator = arena_allocator(layer->arena);
    Stockade__Bases *bases =
        stockade__bases__unpack(&allocator, packed->length, (const uint8_t *)buffer_text(packed));
    if (!bases || bases->format_version != 1 || !bases->has_booted_at || bases->has_noted_at ||
        bases->base.n_unknown_fields)
        return NULL;
    bases->noted_at = nanoseconds(file->st_mtim);
    // Version 1 set the mtime after writing, so the ctime normally differs. If they are equal,
    // something else wrote the file last, and it cannot be trusted to be complete.
    bool rewritten = bases->noted_at == nanoseconds(file->st_ctim);
    layer->expects_bases_until = rewritten ? INT64_MAX : bases->noted_at - longest_tick;
    return bases;
}

static Stockade__Noted *read_noted(Arena *arena, int folder) {
    AUTO_BUFFER Buffer packed = {0};
    if (buffer_read_file(&packed, folder, NOTED, NOTED_BYTES) < 0)
        return NULL;
    return checksum_unpack(arena, &stockade__noted__descriptor, packed.data, packed.length, NULL);
}

// The file's size never changes, so after the first time it can be rewritten on a full disk.
static int write_noted(int folder, int64_t noted_at, uint32_t bases_checksum) {
    Stockade__Noted noted = STOCKADE__NOTED__INIT;
    PROTO_SET(&noted, noted_at, (uint64_t)noted_at);
    PROTO_SET(&noted, bases_checksum, bases_checksum);
    AUTO_BUFFER Buffer packed = {0};
    checksum_pack(&packed, &noted.base);
    AUTO_CLOSE int file = openat(folder, NOTED, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return file < 0 || fd_write_all(file, packed.data, packed.length) < 0
               ? -1
               : ftruncate(file, (off_t)packed.length);
}

static void adopt(Layer *layer, const Stockade__Bases *stored) {
    layer->bases->source = stored->source;
    layer->bases->copied_at = stored->copied_at;
    layer->bases->booted_at = stored->booted_at;
    layer->bases->noted_at = stored->noted_at;
    layer->bases->damaged = stored->damaged;
    layer->bases->interrupted = stored->interrupted;
    layer->bases->discard_interrupted = stored->discard_interrupted;
    for (size_t i = 0; i < stored->n_items; i++)
        if (stored->items[i]->path)
            bases_add(layer, stored->items[i]);
    for (size_t i = 0; i < stored->n_unlinked; i++)
        ARENA_PUSH(layer->arena, layer->bases->unlinked, layer->bases->n_unlinked,
                   stored->unlinked[i]);
    sort_bases(layer);
    const Stockade__Noted *noted = read_noted(layer->arena, layer->folder);
    if (noted && layer->checksum && noted->bases_checksum == layer->checksum)
        layer->bases->noted_at = (int64_t)noted->noted_at;
}

int bases_read(Layer *layer, bool quick, Error *err) {
    AUTO_BUFFER Buffer packed = {0};
    struct stat status = {0};
    AUTO_CLOSE int file = openat(layer->folder, BASES, O_RDONLY | O_CLOEXEC);
    if (file < 0 ? errno != ENOENT : fstat(file, &status) < 0)
        return fail_errno(err, "cannot open " BASES);
    if (quick && status.st_size > MOST_QUICK_BYTES)
        return fail(err, EAGAIN, "the layer is large");
    if (file >= 0 && buffer_read_fd(&packed, file, MOST_BYTES) < 0)
        return fail_errno(err, "cannot read " BASES);
    const Stockade__Bases *stored = checksum_unpack(layer->arena, &stockade__bases__descriptor,
                                                    packed.data, packed.length, &layer->checksum);
    if (stored && stored->format_version > BASES_FORMAT_VERSION)
        return fail(err, ENOTSUP, BASES " has format version %u; upgrade stockade",
                    stored->format_version);
    if (!stored)
        stored = unpack_version_1(layer, &packed, &status);
    layer->bases = arena_alloc(layer->arena, sizeof *layer->bases);
    stockade__bases__init(layer->bases);
    layer->bases->damaged = true;
    if (stored)
        adopt(layer, stored);
    return 0;
}

Stockade__Base *bases_find(const Layer *layer, const char *path) {
    const Stockade__Base *key = &(Stockade__Base){.path = (char *)path};
    Stockade__Base **found = layer->sorted ? bsearch(&key, layer->bases->items, layer->sorted,
                                                     sizeof(Stockade__Base *), compare_bases)
                                           : NULL;
    return found ? *found : NULL;
}

const Stockade__Base *bases_find_unlinked(const Layer *layer, uint64_t inode) {
    const Stockade__Bases *bases = layer->bases;
    const Stockade__Base *key = &(Stockade__Base){.host_inode = inode};
    Stockade__Base **found = bases->n_unlinked ? bsearch(&key, bases->unlinked, bases->n_unlinked,
                                                         sizeof(Stockade__Base *), compare_inodes)
                                               : NULL;
    return found ? *found : NULL;
}

Stockade__Base **bases_below(const Layer *layer, const char *folder, size_t *count) {
    Stockade__Base **items = layer->bases->items;
    size_t first = 0;
    for (size_t end = layer->sorted; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (path_compare(items[middle]->path, folder) <= 0)
            first = middle + 1;
        else
            end = middle;
    }
    *count = 0;
    while (first + *count < layer->sorted &&
           (!folder[0] || path_below(folder, items[first + *count]->path)))
        ++*count;
    return *count ? items + first : NULL;
}

void bases_add(Layer *layer, Stockade__Base *base) {
    ARENA_PUSH(layer->arena, layer->bases->items, layer->bases->n_items, base);
}

// Preallocates the "reserve" file, as a best effort. A jail can fill the disk, and the bases must
// still be saved in order to apply or discard its changes.
static void set_room_aside(const Layer *layer, size_t bytes) {
    AUTO_CLOSE int reserve = openat(layer->folder, RESERVE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (reserve >= 0)
        (void)!fallocate(reserve, 0, 0, (off_t)(bytes + SPARE_BYTES));
}

int bases_save(Layer *layer, Error *err) {
    Stockade__Bases *bases = layer->bases;
    sort_bases(layer);
    PROTO_SET(bases, format_version, BASES_FORMAT_VERSION);
    bases->has_booted_at = bases->has_noted_at = true;
    bases->has_damaged = bases->damaged;
    bases->has_copied_at = bases->copied_at != 0;
    bases->has_interrupted = bases->interrupted;
    bases->has_discard_interrupted = bases->discard_interrupted;
    AUTO_BUFFER Buffer packed = {0};
    uint32_t checksum = checksum_pack(&packed, &bases->base);
    int status = file_replace(layer->folder, BASES, &packed);
    if (status < 0 && (errno == ENOSPC || errno == EDQUOT)) {
        unlinkat(layer->folder, RESERVE, 0);
        status = file_replace(layer->folder, BASES, &packed);
    }
    if (status < 0)
        return fail_errno(err, "cannot write the layer's " BASES);
    layer->checksum = checksum;
    // May fail: "bases" holds the same time.
    (void)write_noted(layer->folder, bases->noted_at, checksum);
    set_room_aside(layer, packed.length);
    return 0;
}

int bases_save_time(Layer *layer, Error *err) {
    if (!layer->checksum)
        return bases_save(layer, err);
    return write_noted(layer->folder, layer->bases->noted_at, layer->checksum) < 0
               ? fail_errno(err, "cannot write the layer's " NOTED)
               : 0;
}

void bases_renew_time(const char *folder) {
    AUTO_ARENA Arena arena = {0};
    AUTO_CLOSE int layer = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const Stockade__Noted *noted = layer < 0 ? NULL : read_noted(&arena, layer);
    if (noted)
        (void)write_noted(layer, stage_now(), noted->bases_checksum);
}
