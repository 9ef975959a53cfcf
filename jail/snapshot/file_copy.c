// Copying one file's contents and attributes.
#include "jail/snapshot/file_copy.h"

#include "jail/base/fd.h"
#include "jail/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { SMALLEST_HOLE = 4096, MOST_AT_ONCE = 1 << 30 };

static bool is_unsupported(int code) {
    return code == EOPNOTSUPP || code == ENOTTY || code == EXDEV || code == EINVAL ||
           code == ENOSYS;
}

static ssize_t copy_some(CopyMethods *methods, int from, int to, off_t at, size_t length) {
    if (!methods->no_copy_range) {
        ssize_t copied = copy_file_range(from, &(off_t){at}, to, &(off_t){at}, length, 0);
        if (copied >= 0 || !is_unsupported(errno))
            return copied;
        methods->no_copy_range = true;
    }
    return lseek(to, at, SEEK_SET) < 0 ? -1 : sendfile(to, from, &at, length);
}

// A file that ends early has changed meanwhile, which the caller sees from its ctime.
static int copy_range(CopyMethods *methods, int from, int to, off_t at, off_t end) {
    for (ssize_t copied = 1; at < end && copied; at += copied) {
        size_t length = end - at < MOST_AT_ONCE ? (size_t)(end - at) : MOST_AT_ONCE;
        if ((copied = TEMP_FAILURE_RETRY(copy_some(methods, from, to, at, length))) < 0)
            return -1;
    }
    return 0;
}

int file_copy_data(CopyMethods *methods, int from, int to, const struct statx *source) {
    off_t size = (off_t)source->stx_size;
    if (!size || (!methods->no_reflinks && ioctl(to, FICLONE, from) == 0))
        return 0;
    // Btrfs refuses single files with EINVAL, such as those that are marked not to be shared.
    if (!methods->no_reflinks && !is_unsupported(errno))
        return -1;
    methods->no_reflinks = methods->no_reflinks || errno != EINVAL;
    if (size <= SMALLEST_HOLE && source->stx_blocks)
        return copy_range(methods, from, to, 0, size);
    for (off_t at = 0; at < size;) {
        off_t start = lseek(from, at, SEEK_DATA);
        if (start < 0)
            return errno == ENXIO ? ftruncate(to, size) : -1;
        at = lseek(from, start, SEEK_HOLE);
        if (at < 0 || copy_range(methods, from, to, start, at < size ? at : size) < 0)
            return -1;
    }
    return 0;
}

// An open file, or else a path whose last part is not followed.
typedef struct {
    int fd;
    const char *path;
} File;

static ssize_t list_xattrs(File file, char *names, size_t size) {
    return file.path ? llistxattr(file.path, names, size) : flistxattr(file.fd, names, size);
}

// A security module labels the copy by its own rules, and may refuse any other label.
static bool is_label(const char *name) {
    static const char prefix[] = "security.";
    return strncmp(name, prefix, strlen(prefix)) == 0 && strcmp(name, "security.capability") != 0;
}

static int copy_xattr(File from, File to, const char *name, char value[XATTR_SIZE_MAX]) {
    ssize_t size = from.path ? lgetxattr(from.path, name, value, XATTR_SIZE_MAX)
                             : fgetxattr(from.fd, name, value, XATTR_SIZE_MAX);
    if (size < 0)
        return -1;
    return to.path ? lsetxattr(to.path, name, value, (size_t)size, 0)
                   : fsetxattr(to.fd, name, value, (size_t)size, 0);
}

static int copy_xattrs(File from, File to) {
    ssize_t length = list_xattrs(from, NULL, 0);
    if (length <= 0)
        return length < 0 && errno != EOPNOTSUPP ? -1 : 0;
    AUTO_FREE char *names = xrealloc(NULL, XATTR_LIST_MAX + XATTR_SIZE_MAX);
    if ((length = list_xattrs(from, names, XATTR_LIST_MAX)) < 0)
        return -1;
    for (const char *name = names; name < names + length; name += strlen(name) + 1)
        if (copy_xattr(from, to, name, names + XATTR_LIST_MAX) < 0 && !is_label(name))
            return -1;
    return 0;
}

// A group that both files have from a set-group-id folder may be one that cannot be named here.
static int change_owner(File file, uid_t uid, gid_t gid) {
    struct stat now;
    if ((file.path ? lstat(file.path, &now) : fstat(file.fd, &now)) < 0)
        return -1;
    if (now.st_uid == uid && now.st_gid == gid)
        return 0;
    gid = now.st_gid == gid ? (gid_t)-1 : gid;
    if ((file.path ? lchown(file.path, uid, gid) : fchown(file.fd, uid, gid)) == 0)
        return 0;
    errno = errno == EINVAL ? EOVERFLOW : errno;
    return -1;
}

// In this order, because a change of owner drops set-id bits and capabilities.
static int copy_attributes(File from, File to, const struct statx *source) {
    const struct timespec times[] = {{source->stx_atime.tv_sec, source->stx_atime.tv_nsec},
                                     {source->stx_mtime.tv_sec, source->stx_mtime.tv_nsec}};
    mode_t mode = source->stx_mode & ALLPERMS;
    if (change_owner(to, source->stx_uid, source->stx_gid) < 0 || copy_xattrs(from, to) < 0 ||
        (!S_ISLNK(source->stx_mode) && (to.path ? chmod(to.path, mode) : fchmod(to.fd, mode)) < 0))
        return -1;
    return to.path ? utimensat(AT_FDCWD, to.path, times, AT_SYMLINK_NOFOLLOW)
                   : futimens(to.fd, times);
}

int file_copy_attributes(int from, int to, const struct statx *source) {
    return copy_attributes((File){from, NULL}, (File){to, NULL}, source);
}

int file_copy_attributes_at(int from, int to, const char *name, const struct statx *source) {
    AUTO_ARENA Arena arena = {0};
    return copy_attributes((File){-1, arena_printf(&arena, "%s/%s", fd_path(from).text, name)},
                           (File){-1, arena_printf(&arena, "%s/%s", fd_path(to).text, name)},
                           source);
}
