#include "jail/stage/transfer.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

static int open_parent(const Transfer *transfer, const char *path) {
    AUTO_ARENA Arena arena = {0};
    return stage_open(transfer->to, path_parent(&arena, path), O_PATH | O_DIRECTORY);
}

static int check_unchanged(const Transfer *transfer, int parent, const char *name,
                           const Node *old) {
    Node now;
    if (!transfer->to_host)
        return 0;
    if (node_read(parent, name, false, &now) < 0)
        return -1;
    if (now.mode == old->mode && (S_ISDIR(now.mode) || now.ctime == old->ctime))
        return 0;
    errno = EEXIST;
    return -1;
}

int transfer_remove(const Transfer *transfer, const char *path, const Node *old) {
    AUTO_CLOSE int parent = open_parent(transfer, path);
    if (parent < 0 || check_unchanged(transfer, parent, path_name(path), old) < 0)
        return -1;
    return unlinkat(parent, path_name(path), S_ISDIR(old->mode) ? AT_REMOVEDIR : 0);
}

// Holes stay holes: a jail can make a file of any length for free.
static int copy_bytes(int from, int to) {
    struct stat status;
    if (fstat(from, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = EAGAIN;
        return -1;
    }
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0 && at < status.st_size;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        ssize_t sent = end < 0 || lseek(to, at, SEEK_SET) < 0
                           ? -1
                           : sendfile(to, from, &at, (size_t)(end - at));
        if (sent <= 0)
            return sent < 0 ? -1 : 0;
    }
    return ftruncate(to, status.st_size);
}

static int draft_file(const Transfer *transfer, const char *path, int parent, mode_t mode) {
    AUTO_CLOSE int from = stage_open(transfer->from, path, O_RDONLY);
    AUTO_CLOSE int to =
        from < 0 ? -1 : openat(parent, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0 || copy_bytes(from, to) < 0 || fchmod(to, mode & ACCESSPERMS) < 0)
        return -1;
    return close(fd_take(&to));
}

static int draft_link(const Transfer *transfer, const char *path, int parent) {
    char target[PATH_MAX] = "";
    AUTO_CLOSE int from = stage_open(transfer->from, path, O_PATH | O_NOFOLLOW);
    return from < 0 || readlinkat(from, "", target, sizeof target - 1) < 0
               ? -1
               : symlinkat(target, parent, DRAFT);
}

static int draft(const Transfer *transfer, const char *path, int parent, mode_t mode) {
    if (S_ISREG(mode))
        return draft_file(transfer, path, parent, mode);
    if (S_ISLNK(mode))
        return draft_link(transfer, path, parent);
    mode_t mask = umask(0);
    int status = mkdirat(parent, DRAFT, mode & ACCESSPERMS);
    umask(mask);
    return status;
}

// A file keeps its predecessor's owner, or gets that of `to`. An ordinary user can keep only a
// group of their own.
static int give_owner(const Transfer *transfer, int parent, const Node *old) {
    Node like = *old;
    if (!transfer->to_host)
        return 0;
    if (geteuid() != 0) {
        if (old->mode)
            (void)!fchownat(parent, DRAFT, (uid_t)-1, old->gid, AT_SYMLINK_NOFOLLOW);
        return 0;
    }
    if (!like.mode && node_read(transfer->to, "", false, &like) < 0)
        return -1;
    return fchownat(parent, DRAFT, like.uid, like.gid, AT_SYMLINK_NOFOLLOW);
}

static void remove_draft(int parent) {
    int saved = errno;
    if (unlinkat(parent, DRAFT, 0) < 0 && errno == EISDIR)
        unlinkat(parent, DRAFT, AT_REMOVEDIR);
    errno = saved;
}

static int change_mode(const Transfer *transfer, const char *path, const Node *wanted,
                       const Node *old) {
    AUTO_CLOSE int folder = stage_open(transfer->to, path, O_RDONLY | O_DIRECTORY);
    return folder < 0 || check_unchanged(transfer, folder, "", old) < 0
               ? -1
               : fchmod(folder, (old->mode & (S_ISGID | S_ISVTX)) | (wanted->mode & ACCESSPERMS));
}

static int replace(const Transfer *transfer, const char *path, int parent, const Node *wanted,
                   const Node *old) {
    remove_draft(parent);
    if (draft(transfer, path, parent, wanted->mode) == 0 &&
        give_owner(transfer, parent, old) == 0 &&
        check_unchanged(transfer, parent, path_name(path), old) == 0 &&
        renameat(parent, DRAFT, parent, path_name(path)) == 0)
        return 0;
    remove_draft(parent);
    return -1;
}

int transfer_put(const Transfer *transfer, const char *path, const Node *wanted, const Node *old,
                 Node *made) {
    AUTO_CLOSE int parent = open_parent(transfer, path);
    if (parent < 0 || (S_ISDIR(old->mode) ? change_mode(transfer, path, wanted, old)
                                          : replace(transfer, path, parent, wanted, old)) < 0)
        return -1;
    return node_read(parent, path_name(path), false, made);
}
