#include "jail/base/tree_walk.h"

#include "jail/base/fd.h"
#include "jail/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>

// A deeper level is closed while the walk is below it, and is opened again through "..".
enum { OPEN_LEVELS = 48 };

typedef struct TreeLevel {
    int fd;
    uint64_t inode;
    size_t first, next; // offsets in `names`
} TreeLevel;

static int examine(int folder, const char *name, struct statx *status) {
    return statx(folder, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
                 STATX_BASIC_STATS | STATX_MNT_ID, status);
}

static bool has_vanished(int code) {
    return code == ENOENT || code == ENOTDIR || code == ELOOP;
}

static int read_names(int folder, Buffer *names) {
    _Alignas(struct dirent64) char block[16384];
    ssize_t length = 0;
    while ((length = getdents64(folder, block, sizeof block)) > 0) {
        for (ssize_t at = 0; at < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)(block + at);
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                buffer_add(names, entry->d_name, strlen(entry->d_name) + 1);
            at += entry->d_reclen;
        }
    }
    return (int)length;
}

// Takes over `folder`.
static int descend(TreeWalk *walk, int folder) {
    if (walk->depth == walk->capacity) {
        walk->capacity = walk->capacity * 2 + 16;
        walk->levels = xrealloc(walk->levels, walk->capacity * sizeof *walk->levels);
    }
    if (walk->depth > OPEN_LEVELS)
        fd_close(&walk->levels[walk->depth - 1].fd);
    size_t first = walk->names.length;
    walk->levels[walk->depth++] = (TreeLevel){folder, walk->status.stx_ino, first, first};
    return read_names(folder, &walk->names);
}

// If a deep folder was moved meanwhile, the rest of the closed levels is left to the next walk.
static int ascend(TreeWalk *walk) {
    TreeLevel *left = &walk->levels[--walk->depth];
    AUTO_CLOSE int child = left->fd;
    int code = 0;
    if (walk->depth > OPEN_LEVELS) {
        TreeLevel *parent = left - 1;
        struct statx status;
        parent->fd = openat(child, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (parent->fd < 0 || examine(parent->fd, "", &status) < 0)
            code = errno;
        else if (status.stx_ino != parent->inode)
            code = ENOENT;
        if (code) {
            fd_close(&parent->fd);
            walk->depth = OPEN_LEVELS;
        }
    }
    if (walk->names.length)
        buffer_set_length(&walk->names, walk->levels[walk->depth].first);
    errno = code;
    return code && !has_vanished(code) ? -1 : 0;
}

int tree_walk_open(TreeWalk *walk, const char *path) {
    *walk = (TreeWalk){.folder = -1};
    AUTO_CLOSE int top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0 || examine(top, "", &walk->status) < 0)
        return -1;
    walk->mount = walk->status.stx_mnt_id;
    return descend(walk, fd_take(&top));
}

int tree_walk_next(TreeWalk *walk) {
    if (walk->enters) {
        walk->enters = false;
        int fd = openat(walk->folder, walk->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if ((fd < 0 || descend(walk, fd) < 0) && !has_vanished(errno))
            return -1;
    }
    while (walk->depth) {
        TreeLevel *level = &walk->levels[walk->depth - 1];
        if (level->next == walk->names.length) {
            if (ascend(walk) < 0)
                return -1;
            continue;
        }
        walk->folder = level->fd;
        walk->name = walk->names.data + level->next;
        level->next += strlen(walk->name) + 1;
        if (examine(walk->folder, walk->name, &walk->status) < 0) {
            if (!has_vanished(errno))
                return -1;
        } else if (walk->enters_mounts || walk->status.stx_mnt_id == walk->mount) {
            walk->enters = S_ISDIR(walk->status.stx_mode);
            return 1;
        }
    }
    return 0;
}

void tree_walk_close(TreeWalk *walk) {
    while (walk->depth)
        fd_close(&walk->levels[--walk->depth].fd);
    free(walk->levels);
    buffer_free(&walk->names);
    *walk = (TreeWalk){.folder = -1};
}

uint64_t file_disk_bytes(const struct statx *status) {
    uint64_t bytes = status->stx_blocks * S_BLKSIZE;
    return bytes > LEAST_FILE_BYTES ? bytes : LEAST_FILE_BYTES;
}

uint64_t file_device(const struct statx *status) {
    return makedev(status->stx_dev_major, status->stx_dev_minor);
}
