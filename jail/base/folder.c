#include "jail/base/folder.h"

#include "jail/base/fd.h"
#include "jail/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static int enter(int parent, const char *name, mode_t mode) {
    int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int folder = openat(parent, name, flags);
    if (folder >= 0 || errno != ENOENT)
        return folder;
    if (mkdirat(parent, name, mode) < 0 && errno != EEXIST)
        return -1;
    return openat(parent, name, flags);
}

int folder_make(const char *path, mode_t mode) {
    AUTO_FREE char *names = xstrdup(path);
    int folder = open("/", O_PATH | O_CLOEXEC);
    for (char *rest = names, *name; folder >= 0 && (name = strtok_r(rest, "/", &rest));) {
        AUTO_CLOSE int parent = folder;
        folder = enter(parent, name, mode);
    }
    return folder;
}
