// A jail can nest folders without end, so the walk keeps only the current folder open on each side,
// and goes back through "..".
#include "jail/snapshot/tree_copy.h"

#include "jail/base/buffer.h"
#include "jail/base/fd.h"
#include "jail/base/memory.h"
#include "jail/snapshot/file_copy.h"
#include "jail/stage/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { BLOCK_BYTES = 512, MOST_PATH_SHOWN = 512 };

// A folder on the way down.
typedef struct Level {
    struct Level *above;
    struct statx status;
    size_t path_length;
    Buffer folders; // the names of those in it, each with its NUL
    size_t done;    // bytes of `folders`
} Level;

typedef struct {
    const TreeCopy *copy;
    Level *level;
    size_t depth;
    int from, to; // the current folder
    Buffer path;  // of what is being copied, for an error
    uint64_t mount;
    CopyMethods methods;
} Walk;

static int examine(int folder, const char *name, struct statx *status) {
    return statx(folder, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
                 STATX_BASIC_STATS | STATX_MNT_ID, status);
}

static void hand_back(const Walk *walk, struct statx *status) {
    const IdSpan *others = &walk->copy->handed_back;
    if (walk->level && status->stx_uid - others->uid < others->count)
        status->stx_uid = walk->level->status.stx_uid;
    if (walk->level && status->stx_gid - others->gid < others->count)
        status->stx_gid = walk->level->status.stx_gid;
}

// Fails with EAGAIN unless the open file is the one that was examined, and is unchanged since the
// copy began. A ctime in the future only says that the clock was once set back.
static int check_unchanged(const Walk *walk, int file, const struct statx *before) {
    struct statx after;
    if (examine(file, "", &after) < 0)
        return -1;
    int64_t changed_at = after.stx_ctime.tv_sec * SECOND + after.stx_ctime.tv_nsec;
    errno = EAGAIN;
    return after.stx_ino != before->stx_ino || after.stx_mode != before->stx_mode ||
                   after.stx_size != before->stx_size ||
                   (changed_at > walk->copy->began && changed_at <= stage_now())
               ? -1
               : 0;
}

// What has become a FIFO since it was examined must not make this wait.
static int open_original(int folder, const char *name, int flags) {
    flags |= O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int file = openat(folder, name, flags | O_NOATIME);
    return file < 0 && errno == EPERM ? openat(folder, name, flags) : file;
}

static void set_path(Walk *walk, const char *name) {
    buffer_set_length(&walk->path, walk->level ? walk->level->path_length : 0);
    if (walk->level && name[0])
        buffer_add_byte(&walk->path, '/');
    buffer_add_text(&walk->path, name);
}

static void count(const Walk *walk, const struct statx *status) {
    walk->copy->totals->files++;
    walk->copy->totals->bytes += status->stx_blocks * BLOCK_BYTES;
}

static int copy_regular(Walk *walk, const char *name, const struct statx *status) {
    AUTO_CLOSE int from = open_original(walk->from, name, 0);
    AUTO_CLOSE int to =
        from < 0 ? -1 : openat(walk->to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0 || file_copy_data(&walk->methods, from, to, status) < 0 ||
        file_copy_attributes(from, to, status) < 0 || check_unchanged(walk, from, status) < 0)
        return -1;
    return close(fd_take(&to)); // NFS reports a full disk only here
}

static int copy_symlink(const Walk *walk, const char *name) {
    char target[PATH_MAX + 1];
    ssize_t length = readlinkat(walk->from, name, target, PATH_MAX);
    if (length < 0)
        return -1;
    target[length] = '\0';
    return symlinkat(target, walk->to, name);
}

static int copy_file(Walk *walk, const char *name, const struct statx *status) {
    count(walk, status);
    if (S_ISREG(status->stx_mode))
        return copy_regular(walk, name, status);
    int made = S_ISLNK(status->stx_mode)
                   ? copy_symlink(walk, name)
                   : mknodat(walk->to, name, (status->stx_mode & S_IFMT) | 0600,
                             makedev(status->stx_rdev_major, status->stx_rdev_minor));
    return made < 0 ? -1 : file_copy_attributes_at(walk->from, walk->to, name, status);
}

// The first name's copy gets one more link in the folder `links`, from which the others are made.
// So no path is needed, however deep the first lies. The last name takes that link over, because
// the file may have as many as the file system allows.
static int copy_linked_file(Walk *walk, const char *name, const struct statx *status) {
    char key[64];
    struct statx waiting;
    int links = walk->copy->links;
    (void)snprintf(key, sizeof key, "%x-%x-%" PRIx64, status->stx_dev_major, status->stx_dev_minor,
                   (uint64_t)status->stx_ino);
    if (examine(links, key, &waiting) == 0)
        return waiting.stx_nlink == status->stx_nlink ? renameat(links, key, walk->to, name)
                                                      : linkat(links, key, walk->to, name, 0);
    if (errno != ENOENT || copy_file(walk, name, status) < 0)
        return -1;
    return linkat(walk->to, name, links, key, 0);
}

static int copy_entry(Walk *walk, const char *name) {
    struct statx status;
    set_path(walk, name);
    if (examine(walk->from, name, &status) < 0)
        return -1;
    if (status.stx_mnt_id != walk->mount)
        return S_ISDIR(status.stx_mode) ? mkdirat(walk->to, name, 0755) : 0;
    if (S_ISDIR(status.stx_mode)) {
        buffer_add(&walk->level->folders, name, strlen(name) + 1);
        return 0;
    }
    hand_back(walk, &status);
    return status.stx_nlink > 1 ? copy_linked_file(walk, name, &status)
                                : copy_file(walk, name, &status);
}

// Copies all in the current folder that is no folder, and notes the rest.
static int copy_entries(Walk *walk) {
    const TreeCopy *copy = walk->copy;
    AUTO_CLOSE int again = fcntl(walk->from, F_DUPFD_CLOEXEC, 0);
    AUTO_CLOSEDIR DIR *listing = again < 0 ? NULL : fdopendir(again);
    if (!listing)
        return -1;
    fd_take(&again);
    for (const struct dirent *entry; (entry = dir_next(listing));)
        if (!(copy->skips && copy->skips(entry->d_name, walk->depth)) &&
            copy_entry(walk, entry->d_name) < 0)
            return -1;
    return errno ? -1 : 0;
}

static void move_to(Walk *walk, int *from, int *to) {
    fd_close(&walk->from);
    fd_close(&walk->to);
    walk->from = fd_take(from);
    walk->to = fd_take(to);
}

static int enter(Walk *walk, int from_parent, const char *name, int to_parent,
                 const char *new_name) {
    struct statx status;
    set_path(walk, name);
    AUTO_CLOSE int from = open_original(from_parent, name, O_DIRECTORY);
    if (from < 0 || examine(from, "", &status) < 0 || mkdirat(to_parent, new_name, 0700) < 0)
        return -1;
    AUTO_CLOSE int to = openat(to_parent, new_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (to < 0)
        return -1;
    if (!walk->level)
        walk->mount = status.stx_mnt_id;
    hand_back(walk, &status);
    Level *level = xcalloc(1, sizeof *level);
    *level = (Level){.above = walk->level, .status = status, .path_length = walk->path.length};
    walk->level = level;
    walk->depth++;
    count(walk, &status);
    move_to(walk, &from, &to);
    return copy_entries(walk);
}

static void drop_level(Walk *walk) {
    Level *level = walk->level;
    walk->level = level->above;
    walk->depth--;
    buffer_free(&level->folders);
    free(level);
}

// A folder gets its attributes last: its entries would move its mtime, and inherit its default ACL.
static int leave(Walk *walk) {
    const Level *level = walk->level;
    struct statx above;
    AUTO_CLOSE int from = -1;
    AUTO_CLOSE int to = -1;
    set_path(walk, "");
    if (level->above && ((from = open_original(walk->from, "..", O_DIRECTORY)) < 0 ||
                         (to = openat(walk->to, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
                         examine(from, "", &above) < 0))
        return -1;
    errno = EAGAIN; // it was moved, and going on through ".." could lead out of the tree
    if ((level->above && above.stx_ino != level->above->status.stx_ino) ||
        check_unchanged(walk, walk->from, &level->status) < 0 ||
        file_copy_attributes(walk->from, walk->to, &level->status) < 0)
        return -1;
    drop_level(walk);
    move_to(walk, &from, &to);
    return 0;
}

static int step(Walk *walk) {
    Level *level = walk->level;
    if (level->done == level->folders.length)
        return leave(walk);
    const char *name = level->folders.data + level->done;
    level->done += strlen(name) + 1;
    return enter(walk, walk->from, name, walk->to, name);
}

static void walk_close(Walk *walk) {
    while (walk->level)
        drop_level(walk);
    fd_close(&walk->from);
    fd_close(&walk->to);
    buffer_free(&walk->path);
}

int tree_copy(const TreeCopy *copy, Error *err) {
    CLEANUP(walk_close) Walk walk = {.copy = copy, .from = -1, .to = -1};
    int status = enter(&walk, copy->from, copy->name, copy->to, copy->new_name);
    while (status == 0 && walk.level)
        status = step(&walk);
    if (status == 0)
        return 0;
    const char *path = buffer_text(&walk.path),
               *cut = walk.path.length > MOST_PATH_SHOWN ? "..." : "";
    // An entry that was listed has gone, or has become one of another type.
    if (errno == EAGAIN || errno == ENOENT || errno == ELOOP || errno == ENOTDIR)
        return fail(err, EAGAIN, "%.*s%s changed while it was copied", MOST_PATH_SHOWN, path, cut);
    if (errno == EOVERFLOW)
        return fail(err, EPERM,
                    "cannot copy %.*s%s: its owner or group is neither yours nor one of your "
                    "subordinate ids",
                    MOST_PATH_SHOWN, path, cut);
    return fail_errno(err, "cannot copy %.*s%s", MOST_PATH_SHOWN, path, cut);
}
