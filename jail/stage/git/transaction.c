// git locks a file by creating FILE.lock, and commits by renaming that over it. Each lock here is a
// hard link to a numbered draft in the folder GIT_DRAFTS, whose file "list" gives the path of each
// draft. The shared inode lets recovery tell our stale locks from those of the host's git.
#include "jail/stage/git/transaction.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/base/loop.h"
#include "jail/base/path.h"
#include "jail/stage/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIST GIT_DRAFTS "/list"
// The commit point: created once all the locks are held and the checks have passed. If it exists,
// recovery completes the writes.
#define DECIDED GIT_DRAFTS "/decided"

// In LIST, one of these comes before each path.
enum { REPLACES = '=', REMOVES = '-', APPENDS = '+' };

enum { LOCK_WAIT_MS = 1000, LOCK_PAUSE_US = 1000 };

static int take_after(int made, const Node *model, mode_t mode) {
    if (geteuid() == 0 && fchown(made, model->uid, model->gid) < 0)
        return -1;
    return fchmod(made, mode);
}

static int make_parent(int folder, const char *path, const Node *model) {
    AUTO_FREE char *names = xstrdup(path);
    AUTO_CLOSE int parent = stage_open(folder, "", O_RDONLY | O_DIRECTORY);
    for (char *name = names, *slash; parent >= 0 && (slash = strchr(name, '/')); name = slash + 1) {
        *slash = '\0';
        AUTO_CLOSE int above = fd_take(&parent);
        bool made = mkdirat(above, name, 0700) == 0;
        if (!made && errno != EEXIST)
            return -1;
        parent = stage_open(above, name, O_RDONLY | O_DIRECTORY);
        if (made && parent >= 0 && take_after(parent, model, model->mode & ALLPERMS) < 0)
            return -1;
    }
    return fd_take(&parent);
}

int git_create(int folder, const char *path, int flags, unsigned withheld) {
    Node model;
    AUTO_CLOSE int parent =
        node_read(folder, "", false, &model) < 0 ? -1 : make_parent(folder, path, &model);
    if (parent < 0)
        return -1;
    flags |= O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    AUTO_CLOSE int file = openat(parent, path_name(path), flags | O_CREAT | O_EXCL, 0600);
    if (file < 0)
        return errno == EEXIST && !(flags & O_EXCL) ? openat(parent, path_name(path), flags) : -1;
    return take_after(file, &model, model.mode & DEFFILEMODE & ~withheld) < 0 ? -1 : fd_take(&file);
}

static int write_file(int folder, const char *path, const GitWrite *write) {
    struct timespec time = {write->mtime / SECOND, write->mtime % SECOND};
    AUTO_CLOSE int file = git_create(folder, path, write->appends ? O_APPEND : O_EXCL, 0);
    if (file < 0 || fd_write_all(file, write->contents, write->length) < 0)
        return -1;
    return write->mtime ? futimens(file, (struct timespec[]){time, time}) : 0;
}

static const char *lock_name(Arena *arena, const char *path) {
    return arena_printf(arena, "%s.lock", path_name(path));
}

static int commit(int folder, const GitWrite *write) {
    AUTO_ARENA Arena arena = {0};
    if (write->appends) {
        (void)write_file(folder, write->path, write);
        return 0;
    }
    const char *name = path_name(write->path);
    AUTO_CLOSE int parent = stage_open_parent(folder, write->path);
    if (parent < 0)
        return -1;
    if (write->contents)
        return renameat(parent, lock_name(&arena, write->path), parent, name);
    return unlinkat(parent, name, 0) < 0 && errno != ENOENT ? -1 : 0;
}

// A write in LIST.
typedef struct {
    GitWrite write; // its `contents` only tells a removal from the rest
    bool is_locked; // its lock is still a link to its draft
} Listed;

static int read_list(Arena *arena, int folder, Listed **listed, size_t *count) {
    AUTO_BUFFER Buffer list = {0};
    AUTO_CLOSE int drafts = stage_open(folder, GIT_DRAFTS, O_PATH | O_DIRECTORY);
    if (drafts < 0 || git_read_file(folder, LIST, &list, NULL) < 0)
        return -1;
    for (size_t at = 0, number = 0; at < list.length; at += strlen(list.data + at) + 1, number++) {
        char kind = list.data[at];
        if (kind != REPLACES && kind != REMOVES)
            continue;
        const char *path = arena_strdup(arena, list.data + at + 1);
        AUTO_CLOSE int parent = stage_open_parent(folder, path);
        Node draft, lock;
        if (node_read(drafts, arena_printf(arena, "%zu", number), false, &draft) < 0 ||
            node_read(parent, lock_name(arena, path), false, &lock) < 0)
            return -1;
        ARENA_PUSH(arena, *listed, *count,
                   (Listed){{.path = path, .contents = kind == REMOVES ? NULL : ""},
                            lock.mode && lock.inode == draft.inode});
    }
    return 0;
}

// Whether the remaining writes can be completed. They cannot if somebody has removed one of their
// locks by hand, since a branch might then move without its index.
static bool can_finish(const Listed *listed, size_t count) {
    bool any_left = false;
    for (size_t i = 0; i < count; i++) {
        if (any_left && !listed[i].is_locked)
            return false;
        any_left |= listed[i].is_locked && listed[i].write.contents;
    }
    return true;
}

int git_recover(int folder) {
    AUTO_ARENA Arena arena = {0};
    Listed *listed = NULL;
    size_t count = 0;
    if (read_list(&arena, folder, &listed, &count) < 0)
        return errno == ENOENT ? 0 : -1;
    bool goes_on =
        faccessat(folder, DECIDED, F_OK, AT_SYMLINK_NOFOLLOW) == 0 && can_finish(listed, count);
    for (size_t i = 0; goes_on && i < count; i++) {
        if (!listed[i].is_locked)
            continue;
        goes_on = commit(folder, &listed[i].write) == 0;
        // A renamed lock is gone; a removal's remains.
        listed[i].is_locked = !goes_on || !listed[i].write.contents;
    }
    if (unlinkat(folder, DECIDED, 0) < 0 && errno != ENOENT)
        return -1;
    for (size_t i = 0; i < count; i++) {
        AUTO_CLOSE int parent = stage_open_parent(folder, listed[i].write.path);
        if (listed[i].is_locked && unlinkat(parent, lock_name(&arena, listed[i].write.path), 0) < 0)
            return -1;
    }
    return folder_empty(folder, GIT_DRAFTS, NULL) < 0 ? -1
                                                      : unlinkat(folder, GIT_DRAFTS, AT_REMOVEDIR);
}

static int write_drafts(const GitTransaction *transaction) {
    AUTO_ARENA Arena arena = {0};
    AUTO_BUFFER Buffer list = {0};
    for (size_t i = 0; i < transaction->count; i++) {
        const GitWrite *write = &transaction->writes[i];
        int kind = write->contents ? REPLACES : REMOVES;
        buffer_printf(&list, "%c%s%c", write->appends ? APPENDS : kind, write->path, '\0');
        if (!write->appends &&
            write_file(transaction->folder, arena_printf(&arena, GIT_DRAFTS "/%zu", i), write) < 0)
            return -1;
    }
    if (write_file(transaction->folder, LIST,
                   &(GitWrite){.contents = list.data, .length = list.length}) < 0)
        return -1;
    // No ref may reach the disk before its contents and its objects.
    AUTO_CLOSE int folder = stage_open(transaction->folder, "", O_RDONLY | O_DIRECTORY);
    return folder < 0 ? -1 : syncfs(folder);
}

static int remove_empty_folders(int parent, const char *name) {
    AUTO_CLOSEDIR DIR *listing = dir_open(parent, name);
    for (const struct dirent *entry; listing && (entry = dir_next(listing));)
        (void)remove_empty_folders(dirfd(listing), entry->d_name);
    return unlinkat(parent, name, AT_REMOVEDIR);
}

static int take_lock(int folder, size_t number, const char *path, Error *err) {
    AUTO_ARENA Arena arena = {0};
    Node model, target;
    AUTO_CLOSE int drafts = stage_open(folder, GIT_DRAFTS, O_PATH | O_DIRECTORY);
    AUTO_CLOSE int parent = drafts < 0 || node_read(folder, "", false, &model) < 0
                                ? -1
                                : make_parent(folder, path, &model);
    // git leaves empty folders where branches were.
    if (parent < 0 || node_read(parent, path_name(path), false, &target) < 0 ||
        (S_ISDIR(target.mode) && remove_empty_folders(parent, path_name(path)) < 0))
        return fail_errno(err, "cannot lock %s", path);
    const char *draft = arena_printf(&arena, "%zu", number), *lock = lock_name(&arena, path);
    for (uint64_t deadline = clock_ms() + LOCK_WAIT_MS; linkat(drafts, draft, parent, lock, 0) < 0;
         usleep(LOCK_PAUSE_US)) {
        if (errno != EEXIST)
            return fail_errno(err, "cannot lock %s", path);
        if (clock_ms() > deadline)
            return fail(err, EAGAIN,
                        "the host's git holds %s.lock; if none is running, remove that", path);
    }
    return 0;
}

static int lock_and_commit(const GitTransaction *transaction, Error *err) {
    if (git_recover(transaction->folder) < 0 || write_drafts(transaction) < 0)
        return fail_errno(err, "cannot write in " GIT_DRAFTS);
    // The index is written last and locked first, as git does for a commit.
    for (size_t i = transaction->count; i-- > 0;)
        if (!transaction->writes[i].appends &&
            take_lock(transaction->folder, i, transaction->writes[i].path, err) < 0)
            return -1;
    if (transaction->verify(transaction->owner, err) < 0)
        return -1;
    if (write_file(transaction->folder, DECIDED, &(GitWrite){0}) < 0)
        return fail_errno(err, "cannot write in " GIT_DRAFTS);
    for (size_t i = 0; i < transaction->count; i++)
        if (commit(transaction->folder, &transaction->writes[i]) < 0)
            return fail_errno(err, "cannot write %s", transaction->writes[i].path);
    return 0;
}

int git_transact(const GitTransaction *transaction, Error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot create a pipe");
    AUTO_CLOSE int answer = ends[0];
    pid_t child = fork();
    if (child == 0) {
        setsid(); // out of reach of Ctrl-C, and of a signal to the caller's group
        Error outcome = {0};
        if (lock_and_commit(transaction, &outcome) == 0)
            outcome.code = 0;
        (void)!git_recover(transaction->folder);
        _exit(fd_write_all(ends[1], &outcome, sizeof outcome) < 0);
    }
    fd_close(&ends[1]);
    if (child < 0)
        return fail_errno(err, "cannot start a process");
    ssize_t length = fd_read(answer, err, sizeof *err);
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    if (length == sizeof *err)
        return err->code ? -1 : 0;
    (void)!git_recover(transaction->folder);
    return fail(err, EINTR, "the process that writes its refs was killed; apply again");
}
