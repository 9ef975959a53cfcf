#include "jail/stage/layer.h"

#include "jail/base/buffer.h"
#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/base/path.h"
#include "jail/config/allocator.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define BASES "bases"
#define DROPPED "dropped"

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t stage_now(void) {
    return read_clock(CLOCK_REALTIME);
}

static bool has_whole_seconds(int folder) {
    struct stat status;
    return fstat(folder, &status) == 0 && status.st_ctim.tv_nsec == 0;
}

bool layer_has_coarse_times(const Layer *layer) {
    return has_whole_seconds(layer->host) || has_whole_seconds(layer->upper);
}

void layer_wait_past(const Layer *layer, int64_t time) {
    if (layer_has_coarse_times(layer))
        time += SECOND - time % SECOND;
    // Bounded, in case the clock was set back.
    for (int waits = 0; waits < 3000 && read_clock(CLOCK_REALTIME_COARSE) <= time; waits++)
        usleep(500);
}

// Without the file, nothing is known of the host's past, and every file that it has is a conflict.
static int read_bases(Layer *layer, const char *folder, Error *err) {
    AUTO_BUFFER Buffer packed = {0};
    struct stat status = {0};
    AUTO_CLOSE int file = openat(layer->folder, BASES, O_RDONLY | O_CLOEXEC);
    if (file < 0 ? errno != ENOENT
                 : fstat(file, &status) < 0 || buffer_read_fd(&packed, file, 1 << 30) < 0)
        return fail_errno(err, "cannot read %s/" BASES, folder);
    ProtobufCAllocator allocator = arena_allocator(layer->arena);
    Stockade__Bases *bases =
        stockade__bases__unpack(&allocator, packed.length, (const uint8_t *)buffer_text(&packed));
    if (bases && bases->format_version > BASES_FORMAT_VERSION)
        return fail(err, ENOTSUP, "%s/" BASES " has format version %u; upgrade stockade", folder,
                    bases->format_version);
    layer->bases = arena_alloc(layer->arena, sizeof *layer->bases);
    stockade__bases__init(layer->bases);
    if (!bases || !bases->source)
        return 0;
    layer->bases->source = bases->source;
    layer->bases->booted_at = bases->booted_at;
    layer->noted_at = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
    for (size_t i = 0; i < bases->n_items; i++)
        if (bases->items[i]->path)
            layer_add_base(layer, bases->items[i]);
    layer->sorted = layer->bases->n_items;
    return 0;
}

int layer_open(Arena *arena, const char *folder, const char *source, bool wait, Layer *layer,
               Error *err) {
    *layer = LAYER_NONE;
    layer->arena = arena;
    layer->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (layer->folder < 0 ||
        TEMP_FAILURE_RETRY(flock(layer->folder, LOCK_EX | (wait ? 0 : LOCK_NB))) < 0 ||
        (layer->upper = openat(layer->folder, "upper", O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(err, "cannot open the layer %s", folder);
    if (read_bases(layer, folder, err) < 0)
        return -1;
    if (source)
        layer->bases->source = (char *)source;
    if (!layer->bases->source)
        return fail(err, ENOENT, "the layer %s was never mounted", folder);
    layer->host =
        fd_open_resolved(AT_FDCWD, layer->bases->source, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (layer->host < 0)
        return fail(err, ENOTDIR, "cannot open the staged folder %s: %s", layer->bases->source,
                    strerror(errno));
    return 0;
}

void layer_close(Layer *layer) {
    fd_close(&layer->host);
    fd_close(&layer->upper);
    fd_close(&layer->folder);
}

static int compare_bases(const void *left, const void *right) {
    return path_compare((*(Stockade__Base *const *)left)->path,
                        (*(Stockade__Base *const *)right)->path);
}

Stockade__Base *layer_base(const Layer *layer, const char *path) {
    const Stockade__Base *key = &(Stockade__Base){.path = (char *)path};
    Stockade__Base **found = layer->sorted ? bsearch(&key, layer->bases->items, layer->sorted,
                                                     sizeof(Stockade__Base *), compare_bases)
                                           : NULL;
    return found ? *found : NULL;
}

Stockade__Base **layer_bases_below(const Layer *layer, const char *folder, size_t *count) {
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

void layer_add_base(Layer *layer, Stockade__Base *base) {
    ARENA_PUSH(layer->arena, layer->bases->items, layer->bases->n_items, base);
}

static int set_time(const Layer *layer, const char *name) {
    struct timespec time = {layer->noted_at / SECOND, layer->noted_at % SECOND};
    return utimensat(layer->folder, name, (struct timespec[]){time, time}, 0);
}

int layer_save_time(const Layer *layer, Error *err) {
    return set_time(layer, BASES) < 0 ? fail_errno(err, "cannot update the layer's " BASES) : 0;
}

int layer_save(Layer *layer, Error *err) {
    Stockade__Bases *bases = layer->bases;
    layer->sorted = bases->n_items;
    if (bases->n_items)
        qsort(bases->items, bases->n_items, sizeof(Stockade__Base *), compare_bases);
    PROTO_SET(bases, format_version, BASES_FORMAT_VERSION);
    bases->has_booted_at = true;
    AUTO_FREE uint8_t *packed = xrealloc(NULL, stockade__bases__get_packed_size(bases));
    AUTO_CLOSE int file =
        openat(layer->folder, BASES ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0 || fd_write_all(file, packed, stockade__bases__pack(bases, packed)) < 0 ||
        set_time(layer, BASES ".new") < 0 ||
        renameat(layer->folder, BASES ".new", layer->folder, BASES) < 0)
        return fail_errno(err, "cannot write the layer's " BASES);
    return 0;
}

static int delete_dropped(const Layer *layer) {
    if (unlinkat(layer->folder, DROPPED, 0) == 0 || errno == ENOENT)
        return 0;
    return folder_empty(layer->folder, DROPPED, NULL) < 0
               ? -1
               : unlinkat(layer->folder, DROPPED, AT_REMOVEDIR);
}

// Half of a folder that hides the host's would read as deletions, so it is moved out whole first.
int layer_drop(const Layer *layer, const char *path) {
    const char *inside = path_join(layer->arena, "upper", path);
    if (!path[0] && unlinkat(layer->folder, BASES, 0) < 0 && errno != ENOENT)
        return -1;
    if (delete_dropped(layer) < 0 || renameat(layer->folder, inside, layer->folder, DROPPED) < 0)
        return -1;
    return delete_dropped(layer);
}
