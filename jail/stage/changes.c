#include "jail/stage/changes.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/bases.h"
#include "jail/stage/compare.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/xattr.h>

enum { MAX_DEPTH = 256 };

typedef struct {
    Layer *layer;
    const Strings *mount_points;
    bool deep;
    size_t most; // paths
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
    if (in_layer && S_ISCHR(status.stx_mode))
        node->deleted_at = nanoseconds(status.stx_ctime);
    else
        *node = (Node){.mode = status.stx_mode,
                       .size = status.stx_size,
                       .inode = status.stx_ino,
                       .mtime = nanoseconds(status.stx_mtime),
                       .ctime = nanoseconds(status.stx_ctime),
                       .btime = status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0,
                       .uid = status.stx_uid,
                       .gid = status.stx_gid,
                       .links = status.stx_nlink};
    return 0;
}

bool node_is_special(const Node *node) {
    return node->mode && !S_ISREG(node->mode) && !S_ISDIR(node->mode) && !S_ISLNK(node->mode);
}

// Stops early once there are more than `most`.
static int add_names(Arena *arena, int folder, bool in_layer, size_t most, Strings *names) {
    if (folder < 0)
        return 0;
    AUTO_CLOSEDIR DIR *listing = dir_open(folder, ".");
    for (const struct dirent *entry;
         listing && names->count <= most && (entry = dir_next(listing));)
        if (in_layer || strcmp(entry->d_name, DRAFT) != 0)
            strings_add(arena, names, entry->d_name);
    return names->count <= most && errno && errno != ENOENT ? -1 : 0;
}

// Adds the names in `folder` that lead to `shared` Bases. The jail may have deleted those paths
// without leaving a whiteout.
static void add_shared_names(Arena *arena, const Layer *layer, const char *folder, Strings *names) {
    size_t count = 0, prefix = folder[0] ? strlen(folder) + 1 : 0;
    Stockade__Base **below = bases_below(layer, folder, &count);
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

typedef enum { APART_FROM_MOUNTS, ABOVE_MOUNT_POINT, AT_MOUNT_POINT } Placement;

static Placement find_placement(const Scan *scan, const char *path) {
    Placement found = APART_FROM_MOUNTS;
    for (size_t i = 0; scan->mount_points && i < scan->mount_points->count; i++) {
        const char *rest = path_below(path, scan->mount_points->items[i]);
        if (rest && !rest[0])
            return AT_MOUNT_POINT;
        found = rest ? ABOVE_MOUNT_POINT : found;
    }
    return found;
}

static int open_side(int folder, const char *name, const Node *node, int *side) {
    if (!S_ISDIR(node->mode))
        return 0;
    *side = stage_open(folder, name, O_RDONLY | O_DIRECTORY);
    return *side < 0 && errno != ENOENT ? -1 : 0;
}

// 1, 0, or -1 with errno.
static int is_opaque(int folder) {
    char mark = 0;
    ssize_t length = fgetxattr(folder, "user.overlay.opaque", &mark, 1);
    if (length < 0 && errno != ENODATA && errno != ERANGE)
        return -1;
    return length == 1 && mark == 'y';
}

bool layer_covers(const Layer *layer, const char *path) {
    AUTO_FREE char *names = xstrdup(path);
    AUTO_CLOSE int folder = -1;
    for (char *rest = names, *name; (name = strtok_r(rest, "/", &rest));) {
        AUTO_CLOSE int parent = fd_take(&folder);
        folder = stage_open(parent < 0 ? layer->upper : parent, name, O_RDONLY | O_DIRECTORY);
        if (folder < 0)
            return errno != ENOENT;
        if (is_opaque(folder) != 0)
            return true;
    }
    return true;
}

static void classify(Change *change) {
    if (!change->has_changes && change_is_outlived_folder(change))
        change->differs = change->conflict = false;
    // A settled folder becomes a conflict if it holds new changes and the host has replaced it with
    // a file.
    if (change->has_changes && !change->differs && S_ISDIR(change->staged.mode) &&
        change->host.mode && !S_ISDIR(change->host.mode))
        change->differs = change->conflict = true;
    change->kind = CHANGE_MODIFIED;
    if (!change->host.mode || !change->staged.mode)
        change->kind = change->host.mode ? CHANGE_DELETED : CHANGE_ADDED;
    change->is_listed = change->differs && (change->kind == CHANGE_MODIFIED || change->unreadable ||
                                            !change->has_changes);
    for (Change *folder = change->parent; change->differs && folder && !folder->has_changes;
         folder = folder->parent)
        folder->has_changes = true;
}

// Marks a change as unreadable. Returns 0, because the scan goes on.
static int give_up_on(const Scan *scan, Change *change, const char *reason) {
    change->unreadable = change->differs = true;
    change->error = arena_strdup(scan->layer->arena, reason);
    return 0;
}

static int list_folder(const Scan *scan, const Level *level, Arena *arena, Strings *names) {
    bool hides = level->change && level->change->hides;
    if (add_names(arena, level->staged, true, scan->most, names) < 0 ||
        (hides && add_names(arena, level->host, false, scan->most, names) < 0))
        return -1;
    if (!hides)
        add_shared_names(arena, scan->layer, level->change ? level->change->path : "", names);
    if (names->count)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
    return 0;
}

static int scan_folder(const Scan *scan, const Level *level);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int descend(const Scan *scan, const Level *above, Change *change) {
    const char *name = path_name(change->path);
    if (above->depth == MAX_DEPTH)
        return give_up_on(scan, change, "its folders are nested more than 256 deep");
    AUTO_CLOSE int staged = -1;
    AUTO_CLOSE int host = -1;
    int opaque = 1;
    if (open_side(above->staged, name, &change->staged, &staged) < 0 ||
        open_side(above->host, name, &change->host, &host) < 0 ||
        (staged >= 0 && (opaque = is_opaque(staged)) < 0))
        return give_up_on(scan, change, strerror(errno));
    change->hides = opaque || (above->change && above->change->hides);
    base_note_hiding(scan->layer, change);
    // A skim skips git's objects, which are numerous and never in conflict.
    if (!scan->deep && !change->hides && strcmp(name, "objects") == 0 &&
        git_is_repository(above->host))
        return 0;
    // The host made it after an apply.
    bool hosts_own = staged < 0 && change->base->settled && !change->differs;
    bool complete = change->hides && (above->complete || change->base->complete || hosts_own);
    return scan_folder(scan, &(Level){change, staged, host, above->depth + 1, complete});
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int examine(const Scan *scan, const Level *level, Change *change, bool is_compared) {
    if (strlen(change->path) >= PATH_MAX)
        return give_up_on(scan, change, strerror(ENAMETOOLONG));
    if (is_compared && change_compare(scan->layer, change) < 0)
        return give_up_on(scan, change, strerror(errno));
    bool has_folder = S_ISDIR(change->host.mode) || (scan->deep && S_ISDIR(change->staged.mode));
    return has_folder ? descend(scan, level, change) : 0;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int scan_entry(const Scan *scan, const Level *level, const char *name) {
    Arena *arena = scan->layer->arena;
    Change *change = arena_alloc(arena, sizeof *change);
    *change = (Change){.path = path_join(arena, level->change ? level->change->path : "", name),
                       .parent = level->change};
    if (node_read(level->staged, name, true, &change->staged) < 0 ||
        node_read(level->host, name, false, &change->host) < 0)
        give_up_on(scan, change, strerror(errno));
    change->base = bases_find(scan->layer, change->path);
    change->is_new = !change->base;
    Placement placement = find_placement(scan, change->path);
    if (placement == AT_MOUNT_POINT ||
        (level->complete && change->is_new && !change->staged.mode && !change->unreadable))
        return 0;
    if (change->is_new)
        change->base = base_for(scan->layer, change);
    ARENA_PUSH(arena, scan->changes->items, scan->changes->count, change);
    // The folders leading to a mount point were created by the launch, so they are not the jail's
    // changes.
    bool is_compared = scan->deep && (placement == APART_FROM_MOUNTS || change->host.mode);
    if (!change->unreadable && examine(scan, level, change, is_compared) < 0)
        return -1;
    base_note_reading(scan->layer, change);
    classify(change);
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int scan_folder(const Scan *scan, const Level *level) {
    AUTO_ARENA Arena arena = {0};
    Strings names = {0};
    if (list_folder(scan, level, &arena, &names) < 0)
        return level->change ? give_up_on(scan, level->change, strerror(errno))
                             : fail_errno(scan->err, "cannot list the staged folder");
    for (size_t i = 0; i < names.count; i++) {
        if (scan->changes->count + (names.count - i) > scan->most)
            return fail(scan->err, EAGAIN, "the layer is large");
        if ((!i || strcmp(names.items[i - 1], names.items[i]) != 0) &&
            scan_entry(scan, level, names.items[i]) < 0)
            return -1;
    }
    return 0;
}

int changes_scan(Layer *layer, const Strings *mount_points, Changes *changes, Error *err) {
    *changes = (Changes){0};
    return scan_folder(&(Scan){layer, mount_points, true, SIZE_MAX, changes, err},
                       &(Level){.staged = layer->upper, .host = layer->host});
}

int changes_skim(Layer *layer, size_t most, Changes *changes, Error *err) {
    *changes = (Changes){0};
    return scan_folder(&(Scan){layer, NULL, false, most, changes, err},
                       &(Level){.staged = layer->upper, .host = layer->host});
}

// The index of the first change at or after `path`. With `past`, of the first one after `path` and
// everything below it.
static size_t bisect(const Changes *changes, const char *path, bool past) {
    size_t first = 0;
    for (size_t end = changes->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        const char *other = changes->items[middle]->path;
        if (path_compare(other, path) < 0 || (past && path_below(path, other)))
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

Changes changes_below(const Changes *changes, const char *path) {
    if (!path[0] || !changes->count)
        return *changes;
    size_t first = bisect(changes, path, false);
    return (Changes){changes->items + first, bisect(changes, path, true) - first};
}

Change *changes_find(const Changes *changes, const char *path) {
    size_t index = bisect(changes, path, false);
    return index < changes->count && strcmp(changes->items[index]->path, path) == 0
               ? changes->items[index]
               : NULL;
}
