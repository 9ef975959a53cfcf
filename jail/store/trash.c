// Folders that are being made or deleted, and their leftovers.
#include "jail/store/trash.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/store/powers.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define TRASH ".removed-"

const char *trash_name(Arena *arena) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return arena_printf(arena, TRASH "%d-%llx-%lx", getpid(), (long long)now.tv_sec, now.tv_nsec);
}

bool fd_is_at(int fd, int folder, const char *path) {
    struct stat open_file, named;
    return fstat(fd, &open_file) == 0 && fstatat(folder, path, &named, 0) == 0 &&
           open_file.st_ino == named.st_ino && open_file.st_dev == named.st_dev;
}

int draft_folder_make(Arena *arena, const char *parent, DraftFolder *draft, Error *err) {
    enum { MOST_TRIES = 100 };
    *draft = DRAFT_FOLDER_NONE;
    draft->parent = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // Until it is locked, another process can take it for a leftover.
    for (int tries = 0; draft->parent >= 0 && tries < MOST_TRIES; tries++) {
        const char *name = trash_name(arena);
        if (mkdirat(draft->parent, name, 0700) < 0)
            break;
        AUTO_CLOSE int folder = openat(draft->parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (folder < 0 ? errno != ENOENT : TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) < 0)
            break;
        if (folder >= 0 && fd_is_at(folder, draft->parent, name)) {
            *draft = (DraftFolder){draft->parent, name, fd_take(&folder)};
            return 0;
        }
    }
    return fail_errno(err, "cannot create a folder in %s", parent);
}

void draft_folder_close(DraftFolder *draft) {
    Error ignored; // what stays is a leftover
    if (draft->name)
        (void)!trash_delete(draft->parent, draft->name, &ignored);
    fd_close(&draft->folder);
    fd_close(&draft->parent);
}

typedef struct {
    int parent;
    const char *name;
} Deletion;

static int delete_folder(void *argument, Error *err) {
    const Deletion *deletion = argument;
    if (folder_empty(deletion->parent, deletion->name, NULL) == 0 &&
        unlinkat(deletion->parent, deletion->name, AT_REMOVEDIR) == 0)
        return 0;
    return errno == ENOENT ? 0 : fail_errno(err, "cannot delete %s", deletion->name);
}

int trash_delete(int parent, const char *name, Error *err) {
    Deletion deletion = {parent, name};
    if (delete_folder(&deletion, err) == 0)
        return 0;
    return err->code == EACCES || err->code == EPERM ? powers_run(delete_folder, &deletion, 0, err)
                                                     : -1;
}

void trash_collect(const char *parent) {
    Error ignored;
    AUTO_CLOSEDIR DIR *listing = opendir(parent);
    for (const struct dirent *entry; listing && (entry = dir_next(listing));) {
        if (strncmp(entry->d_name, TRASH, strlen(TRASH)) != 0)
            continue;
        AUTO_CLOSE int folder = openat(dirfd(listing), entry->d_name, O_RDONLY | O_CLOEXEC);
        // A draft that has just been put in place may have traded names with a folder in use.
        if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0 &&
            fd_is_at(folder, dirfd(listing), entry->d_name))
            (void)!trash_delete(dirfd(listing), entry->d_name, &ignored);
    }
}
