#include "jail/stage/transfer.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/base/path.h"
#include "jail/stage/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

// Opens the destination's parent folder. If the host has removed or replaced it since the scan,
// fails with EEXIST, which is reported as a conflict.
static int open_parent(const Transfer *transfer, const Change *change) {
    int parent = stage_open_parent(transfer->to, change->path);
    if (parent < 0 && transfer->to_host && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
        errno = EEXIST;
    return parent;
}

static int check_unchanged(const Transfer *transfer, int parent, const char *name,
                           const Node *old) {
    Node now;
    if (!transfer->to_host)
        return 0;
    if (node_read(parent, name, false, &now) < 0)
        return -1;
    // Replacing another of the file's hard links changes only its ctime, and is not an edit.
    bool only_lost_link = now.links < old->links && now.inode == old->inode &&
                          now.mtime == old->mtime && now.size == old->size;
    if (now.mode == old->mode && (S_ISDIR(now.mode) || now.ctime == old->ctime || only_lost_link))
        return 0;
    errno = EEXIST;
    return -1;
}

// Writes the next step to the journal. A discard logs only its file copies, the one step that could
// later be mistaken for a change by the jail.
static void announce(const Transfer *transfer, const Change *change, const Node *made) {
    if (transfer->to_host)
        journal_add(transfer->journal, change, made);
    else if (made->mode && !S_ISDIR(made->mode))
        journal_add_copy(transfer->journal, change, made);
}

int transfer_remove(const Transfer *transfer, const Change *change, const Node *old) {
    const char *name = path_name(change->path);
    AUTO_CLOSE int parent = open_parent(transfer, change);
    if (parent < 0 || check_unchanged(transfer, parent, name, old) < 0)
        return -1;
    // The scan could not list this folder, so empty it here. Only discard gets this far with an
    // unreadable one.
    if (change->unreadable && S_ISDIR(old->mode) && folder_empty(parent, name, NULL) < 0)
        return -1;
    // A killed apply, perhaps another jail's, may have left a draft that would keep the folder from
    // being removed.
    AUTO_CLOSE int folder = transfer->to_host && S_ISDIR(old->mode)
                                ? stage_open(parent, name, O_PATH | O_DIRECTORY)
                                : -1;
    if (folder >= 0)
        transfer_remove_draft(folder);
    announce(transfer, change, &(Node){0});
    int status = unlinkat(parent, name, S_ISDIR(old->mode) ? AT_REMOVEDIR : 0);
    // ENOENT: the host removed it first.
    return status < 0 && transfer->to_host && errno == ENOENT ? 0 : status;
}

// Preserves holes, since a jail can make a sparse file of any length for free.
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

// Fails with EAGAIN if a git ref or index has changed since the scan, because it may refer to
// objects that the scan did not see.
static int check_as_scanned(const Transfer *transfer, const Change *change, int from) {
    Node now;
    if (!transfer->to_host || (change->part != GIT_REFS && change->part != GIT_INDEX))
        return 0;
    if (node_read(from, "", true, &now) < 0)
        return -1;
    errno = EAGAIN;
    return now.ctime == change->staged.ctime ? 0 : -1;
}

static int draft_file(const Transfer *transfer, const Change *change, int parent, mode_t mode) {
    AUTO_CLOSE int from = stage_open(transfer->from, change->path, O_RDONLY);
    AUTO_CLOSE int to =
        from < 0 ? -1 : openat(parent, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0 || copy_bytes(from, to) < 0 || check_as_scanned(transfer, change, from) < 0 ||
        fchmod(to, mode & ACCESSPERMS) < 0)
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

static int draft(const Transfer *transfer, const Change *change, int parent, mode_t mode) {
    if (S_ISREG(mode))
        return draft_file(transfer, change, parent, mode);
    if (S_ISLNK(mode))
        return draft_link(transfer, change->path, parent);
    mode_t mask = umask(0);
    int status = mkdirat(parent, DRAFT, mode & ACCESSPERMS);
    umask(mask);
    return status;
}

// Gives the draft the owner of the file that it replaces, or for a new file that of the staged
// folder. An ordinary user can preserve only the group, and only if they are in it.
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

void transfer_remove_draft(int parent) {
    int saved = errno;
    if (unlinkat(parent, DRAFT, 0) < 0 && errno == EISDIR)
        unlinkat(parent, DRAFT, AT_REMOVEDIR);
    errno = saved;
}

static int change_mode(const Transfer *transfer, const Change *change, const Node *wanted,
                       const Node *old) {
    AUTO_CLOSE int folder = stage_open(transfer->to, change->path, O_RDONLY | O_DIRECTORY);
    if (folder < 0 || check_unchanged(transfer, folder, "", old) < 0)
        return -1;
    Node made = *old;
    made.mode = (old->mode & (S_IFMT | S_ISGID | S_ISVTX)) | (wanted->mode & ACCESSPERMS);
    announce(transfer, change, &made);
    return fchmod(folder, made.mode & ALLPERMS);
}

// RENAME_NOREPLACE, where the file system supports it, protects a file that the host creates after
// our last check.
static int rename_draft(const Transfer *transfer, int parent, const char *name, const Node *old) {
    if (transfer->to_host && !old->mode) {
        int status = renameat2(parent, DRAFT, parent, name, RENAME_NOREPLACE);
        if (status == 0 || errno != EINVAL)
            return status;
    }
    return renameat(parent, DRAFT, parent, name);
}

static int replace(const Transfer *transfer, const Change *change, int parent, const Node *wanted,
                   const Node *old, Node *made) {
    const char *name = path_name(change->path);
    if (draft(transfer, change, parent, wanted->mode) < 0 ||
        give_owner(transfer, parent, old) < 0 || node_read(parent, DRAFT, false, made) < 0)
        return -1;
    announce(transfer, change, made);
    return check_unchanged(transfer, parent, name, old) < 0
               ? -1
               : rename_draft(transfer, parent, name, old);
}

int transfer_put(const Transfer *transfer, const Change *change, const Node *wanted,
                 const Node *old, Node *made) {
    const char *name = path_name(change->path);
    AUTO_CLOSE int parent = open_parent(transfer, change);
    if (parent < 0)
        return -1;
    if (S_ISDIR(old->mode))
        return change_mode(transfer, change, wanted, old) < 0
                   ? -1
                   : node_read(parent, name, false, made);
    Node drafted;
    transfer_remove_draft(parent);
    if (replace(transfer, change, parent, wanted, old, &drafted) < 0) {
        transfer_remove_draft(parent);
        return -1;
    }
    if (node_read(parent, name, false, made) < 0)
        return -1;
    // If the host has already changed the new file, do not record that change as part of the apply.
    if (transfer->to_host && (made->inode != drafted.inode ||
                              (!S_ISDIR(drafted.mode) &&
                               (made->mtime != drafted.mtime || made->size != drafted.size)))) {
        *made = drafted;
        made->ctime = -1; // matches no file's ctime
    }
    return 0;
}
