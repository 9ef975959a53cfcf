#include "jail/stage/changes.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/compare.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/xattr.h>

enum { MAX_DEPTH = 256 };

typedef struct {
    Layer *layer;
    const Strings *mount_points;
    bool deep;
    Changes *changes;
    Error *err;
} Scan;

// One folder on both sides; -1 for a side that has none.
typedef struct {
    Change *change; // NULL at the top
    int staged, host;
    int depth;
    bool complete;
} Level;

int stage_open(int root, const char *path, int flags) {
    // What has become a FIFO since it was looked at must not make this wait.
    return fd_open_resolved(root, path[0] ? path : ".",
                            flags & O_PATH ? flags : flags | O_NONBLOCK | O_NOCTTY,
                            RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

static int64_t nanoseconds(struct statx_timestamp time) {
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int node_read(int folder, const char *name, bool in_layer, Node *node) {
    struct statx status;
    *node = (Node){0};
    if (folder < 0)
        return 0;
    if (statx(folder, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
              STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return errno == ENOENT ? 0 : -1;
    if (!in_layer || !S_ISCHR(status.stx_mode))
        *node = (Node){status.stx_mode,
                       status.stx_size,
                       status.stx_ino,
                       nanoseconds(status.stx_mtime),
                       nanoseconds(status.stx_ctime),
                       status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0,
                       status.stx_uid,
                       status.stx_gid};
    return 0;
}

bool node_is_special(const Node *node) {
    return node->mode && !S_ISREG(node->mode) && !S_ISDIR(node->mode) && !S_ISLNK(node->mode);
}

static int add_names(Arena *arena, int folder, bool in_layer, Strings *names) {
    if (folder < 0)
        return 0;
    AUTO_CLOSEDIR DIR *listing = dir_open(folder, ".");
    for (const struct dirent *entry; listing && (entry = dir_next(listing));)
        if (in_layer || strcmp(entry->d_name, DRAFT) != 0)
            strings_add(arena, names, entry->d_name);
    return errno && errno != ENOENT ? -1 : 0;
}

// The jail may have deleted these without a trace in the layer.
static void add_shared_names(Arena *arena, const Layer *layer, const char *folder, Strings *names) {
    size_t count = 0, prefix = folder[0] ? strlen(folder) + 1 : 0;
    Stockade__Base **below = layer_bases_below(layer, folder, &count);
    const char *last = NULL;
    for (size_t i = 0; i < count; i++) {
        const char *rest = below[i]->path + prefix;
        if (!below[i]->shared || (last && path_below(last, rest)))
            continue;
        last = arena_strndup(arena, rest, strcspn(rest, "/"));
        strings_add(arena, names, last);
    }
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

// 2 if `path` is one of them, 1 if it leads to one.
static int meets_mount_point(const Scan *scan, const char *path) {
    int found = 0;
    for (size_t i = 0; scan->mount_points && i < scan->mount_points->count; i++) {
        const char *rest = path_below(path, scan->mount_points->items[i]);
        if (rest && !rest[0])
            return 2;
        found |= rest != NULL;
    }
    return found;
}

static int open_side(int folder, const char *name, const Node *node, int *side) {
    if (!S_ISDIR(node->mode))
        return 0;
    *side = stage_open(folder, name, O_RDONLY | O_DIRECTORY);
    return *side < 0 && errno != ENOENT ? -1 : 0;
}

static bool is_opaque(int folder) {
    char mark = 0;
    return fgetxattr(folder, "user.overlay.opaque", &mark, 1) == 1 && mark == 'y';
}

static void classify(Change *change) {
    change->kind = CHANGE_MODIFIED;
    if (!change->host.mode || !change->staged.mode)
        change->kind = change->host.mode ? CHANGE_DELETED : CHANGE_ADDED;
    change->is_listed =
        change->differs && (change->kind == CHANGE_MODIFIED || !change->has_changes);
}

static int scan_folder(const Scan *scan, const Level *level);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int descend(const Scan *scan, const Level *above, Change *change) {
    const char *name = path_name(change->path);
    AUTO_CLOSE int staged = -1;
    AUTO_CLOSE int host = -1;
    if (open_side(above->staged, name, &change->staged, &staged) < 0 ||
        open_side(above->host, name, &change->host, &host) < 0)
        return fail_errno(scan->err, "cannot open the staged path %s", change->path);
    change->hides = staged < 0 || (above->change && above->change->hides) || is_opaque(staged);
    if (!scan->deep && (change->hides || host < 0))
        return 0;
    if (above->depth == MAX_DEPTH)
        return fail(scan->err, ELOOP, "the staged folders are nested more than %d deep at %.200s",
                    MAX_DEPTH, change->path);
    bool hosts_own = staged < 0 && change->base->settled && !change->differs; // made after an apply
    bool complete = change->hides && (above->complete || change->base->complete || hosts_own);
    return scan_folder(scan, &(Level){change, staged, host, above->depth + 1, complete});
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int scan_entry(const Scan *scan, const Level *level, const char *name) {
    Arena *arena = scan->layer->arena;
    Change *change = arena_alloc(arena, sizeof *change);
    *change = (Change){.path = path_join(arena, level->change ? level->change->path : "", name),
                       .parent = level->change};
    if (strlen(change->path) >= PATH_MAX)
        return fail(scan->err, ENAMETOOLONG, "a staged path is too long: %.200s...", change->path);
    if (node_read(level->staged, name, true, &change->staged) < 0 ||
        node_read(level->host, name, false, &change->host) < 0)
        return fail_errno(scan->err, "cannot examine the staged path %s", change->path);
    change->base = layer_base(scan->layer, change->path);
    change->is_new = !change->base;
    int mount_point = meets_mount_point(scan, change->path);
    if (mount_point == 2 || (level->complete && change->is_new && !change->staged.mode))
        return 0;
    if (change->is_new)
        change->base = base_for(scan->layer, change);
    // The launch made the folders on the way to a mount point.
    if (scan->deep && (!mount_point || change->host.mode) &&
        change_compare(scan->layer, change) < 0)
        return fail_errno(scan->err, "cannot compare the staged path %s", change->path);
    for (Change *folder = change->parent; change->differs && folder; folder = folder->parent)
        folder->has_changes = true;
    ARENA_PUSH(arena, scan->changes->items, scan->changes->count, change);
    bool has_folder = S_ISDIR(change->staged.mode) || S_ISDIR(change->host.mode);
    if (has_folder && descend(scan, level, change) < 0)
        return -1;
    classify(change);
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int scan_folder(const Scan *scan, const Level *level) {
    AUTO_ARENA Arena arena = {0};
    Strings names = {0};
    if (add_names(&arena, level->staged, true, &names) < 0 ||
        (level->change && level->change->hides &&
         add_names(&arena, level->host, false, &names) < 0))
        return fail_errno(scan->err, "cannot list the staged folder %s",
                          level->change ? level->change->path : ".");
    if (!level->change || !level->change->hides)
        add_shared_names(&arena, scan->layer, level->change ? level->change->path : "", &names);
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, compare_names);
    for (size_t i = 0; i < names.count; i++)
        if ((!i || strcmp(names.items[i - 1], names.items[i]) != 0) &&
            scan_entry(scan, level, names.items[i]) < 0)
            return -1;
    return 0;
}

int changes_scan(Layer *layer, const Strings *mount_points, Changes *changes, Error *err) {
    *changes = (Changes){0};
    return scan_folder(&(Scan){layer, mount_points, true, changes, err},
                       &(Level){.staged = layer->upper, .host = layer->host});
}

int changes_skim(Layer *layer, Changes *changes, Error *err) {
    *changes = (Changes){0};
    return scan_folder(&(Scan){layer, NULL, false, changes, err},
                       &(Level){.staged = layer->upper, .host = layer->host});
}
