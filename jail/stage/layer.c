#include "jail/stage/layer.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/base/path.h"
#include "jail/stage/bases.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define DROPPED "dropped"

int stage_open(int root, const char *path, int flags) {
    // O_NONBLOCK, in case the file has been replaced by a FIFO since it was examined.
    return fd_open_resolved(root, path[0] ? path : ".",
                            flags & O_PATH ? flags : flags | O_NONBLOCK | O_NOCTTY,
                            RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

int stage_open_parent(int root, const char *path) {
    AUTO_ARENA Arena arena = {0};
    return stage_open(root, path_parent(&arena, path), O_PATH | O_DIRECTORY);
}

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

void layer_wait_past(const Layer *layer, int64_t time) {
    if (has_whole_seconds(layer->host) || has_whole_seconds(layer->upper))
        time += SECOND - time % SECOND;
    // Bounded, in case the clock was set back.
    for (int waits = 0; waits < 3000 && read_clock(CLOCK_REALTIME_COARSE) <= time; waits++)
        usleep(500);
}

int layer_lock(const char *folder, bool wait, Error *err) {
    AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX | (wait ? 0 : LOCK_NB))) < 0)
        return fail_errno(err, "cannot open the layer %s", folder);
    return fd_take(&lock);
}

int layer_open(Arena *arena, const char *folder, const char *source, bool quick, Layer *layer,
               Error *err) {
    *layer = LAYER_NONE;
    layer->arena = arena;
    if ((layer->folder = layer_lock(folder, !quick, err)) < 0)
        return -1;
    if ((layer->upper = openat(layer->folder, "upper", O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(err, "cannot open the layer %s", folder);
    if (bases_read(layer, quick, err) < 0)
        return fail_context(err, "%s", folder);
    layer->bases->source = (char *)source;
    layer->host = fd_open_resolved(AT_FDCWD, source, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (layer->host < 0)
        return fail(err, ENOTDIR, "cannot open the staged folder %s: %s", source, strerror(errno));
    return 0;
}

void layer_close(Layer *layer) {
    fd_close(&layer->host);
    fd_close(&layer->upper);
    fd_close(&layer->folder);
}

int layer_flush_host(const Layer *layer, Error *err) {
    AUTO_CLOSE int host = stage_open(layer->host, "", O_RDONLY | O_DIRECTORY);
    return host < 0 || syncfs(host) < 0 ? fail_errno(err, "cannot flush the changes to disk") : 0;
}

static int delete_dropped(const Layer *layer) {
    if (unlinkat(layer->folder, DROPPED, 0) == 0 || errno == ENOENT)
        return 0;
    if (fchmodat(layer->folder, DROPPED, S_IRWXU, 0) < 0 ||
        folder_empty(layer->folder, DROPPED, NULL) < 0)
        return -1;
    return unlinkat(layer->folder, DROPPED, AT_REMOVEDIR);
}

// A folder is renamed out of the layer before it is emptied. If we were killed with an opaque
// folder half emptied, the missing entries would look like deletions.
static int drop_entry(const Layer *layer, int folder, const char *name) {
    if (unlinkat(folder, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (delete_dropped(layer) < 0 || renameat(folder, name, layer->folder, DROPPED) < 0)
        return -1;
    return delete_dropped(layer);
}

int layer_drop(const Layer *layer, const char *path) {
    AUTO_CLOSE int parent = stage_open_parent(layer->upper, path);
    if (parent < 0)
        return errno == ENOENT ? 0 : -1;
    return drop_entry(layer, parent, path_name(path));
}

static int drop_records(const Layer *layer) {
    AUTO_CLOSEDIR DIR *listing = dir_open(layer->folder, ".");
    if (!listing)
        return -1;
    for (const struct dirent *entry; (entry = dir_next(listing));)
        if (strcmp(entry->d_name, DROPPED) != 0 &&
            drop_entry(layer, layer->folder, entry->d_name) < 0)
            return -1;
    return errno ? -1 : delete_dropped(layer);
}

// "upper" is removed first, because changes that outlived their records would all be conflicts.
// Without "upper" the layer counts as never mounted, and the next start recreates it.
int layer_drop_all(const Layer *layer) {
    return drop_entry(layer, layer->folder, "upper") < 0 ? -1 : drop_records(layer);
}

int layer_finish_drop(const char *folder, Error *err) {
    AUTO_LAYER Layer layer = LAYER_NONE;
    if ((layer.folder = layer_lock(folder, true, err)) < 0)
        return err->code == ENOENT ? 0 : -1;
    if (faccessat(layer.folder, "upper", F_OK, 0) == 0)
        return 0;
    return errno != ENOENT || drop_records(&layer) < 0
               ? fail_errno(err, "cannot clear the layer %s", folder)
               : 0;
}
