// Moving files that already exist into a project.
#include "jail/kernel/quota.h"

#include "jail/base/fd.h"
#include "jail/base/tree_walk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ADOPTED_MARK "trusted.stockade.adopted"

static int join(const Project *project, int fd, bool is_folder) {
    struct fsxattr attributes;
    if (ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return -1;
    attributes.fsx_projid = project->id;
    attributes.fsx_xflags |= is_folder ? FS_XFLAG_PROJINHERIT : 0;
    return ioctl(fd, FS_IOC_FSSETXATTR, &attributes);
}

static int make_twin(const TreeWalk *walk, const char *twin) {
    const struct statx *status = &walk->status;
    char target[PATH_MAX] = "";
    if (!S_ISLNK(status->stx_mode))
        return mknodat(walk->folder, twin, status->stx_mode & S_IFMT,
                       makedev(status->stx_rdev_major, status->stx_rdev_minor));
    return readlinkat(walk->folder, walk->name, target, sizeof target - 1) < 0
               ? -1
               : symlinkat(target, walk->folder, twin);
}

// A symlink, whiteout, pipe or socket cannot be opened for the ioctl, and outside of its folder's
// project it could not be renamed. A twin that inherits the project takes its place in one step.
static int replace_with_twin(const TreeWalk *walk) {
    const struct statx *status = &walk->status;
    const struct timespec times[] = {{status->stx_atime.tv_sec, status->stx_atime.tv_nsec},
                                     {status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec}};
    char twin[32];
    unsigned long long number = 0;
    (void)!getrandom(&number, sizeof number, 0);
    (void)snprintf(twin, sizeof twin, ".stockade-%016llx", number);
    if (make_twin(walk, twin) < 0)
        return -1;
    if (fchownat(walk->folder, twin, status->stx_uid, status->stx_gid, AT_SYMLINK_NOFOLLOW) == 0 &&
        (S_ISLNK(status->stx_mode) ||
         fchmodat(walk->folder, twin, status->stx_mode & ALLPERMS, AT_SYMLINK_NOFOLLOW) == 0) &&
        utimensat(walk->folder, twin, times, AT_SYMLINK_NOFOLLOW) == 0 &&
        renameat(walk->folder, twin, walk->folder, walk->name) == 0)
        return 0;
    int code = errno;
    unlinkat(walk->folder, twin, 0);
    errno = code;
    return -1;
}

static int adopt_entry(const Project *project, const TreeWalk *walk) {
    if (!S_ISREG(walk->status.stx_mode) && !S_ISDIR(walk->status.stx_mode))
        return replace_with_twin(walk);
    AUTO_CLOSE int fd =
        openat(walk->folder, walk->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -1 : join(project, fd, S_ISDIR(walk->status.stx_mode));
}

static int adopt_tree(const Project *project, int top) {
    CLEANUP(tree_walk_close) TreeWalk walk;
    if (tree_walk_open(&walk, fd_path(top).text) < 0 || join(project, top, true) < 0)
        return -1;
    int found = 0;
    while ((found = tree_walk_next(&walk)) > 0)
        if (adopt_entry(project, &walk) < 0)
            return -1;
    return found;
}

int quota_adopt(const Project *project, const char *path, Error *err) {
    struct stat status;
    struct fsxattr attributes;
    AUTO_CLOSE int top = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (top < 0 || fstat(top, &status) < 0 || ioctl(top, FS_IOC_FSGETXATTR, &attributes) < 0)
        return fail_errno(err, "cannot open %s for the disk quota", path);
    // With the inode in it, a mark that is copied along with the folder does not hold for the copy.
    uint64_t mark[] = {project->id, status.st_ino}, found[COUNT(mark)];
    if (attributes.fsx_projid == project->id &&
        fgetxattr(top, ADOPTED_MARK, found, sizeof found) == sizeof found &&
        memcmp(mark, found, sizeof mark) == 0)
        return 0;
    // The files may be more than the limit allows.
    if (quota_set(project, (QuotaFigures){0}) < 0 || adopt_tree(project, top) < 0 ||
        fsetxattr(top, ADOPTED_MARK, mark, sizeof mark, 0) < 0)
        return fail_errno(err, "cannot put %s under the disk quota", path);
    return 0;
}
