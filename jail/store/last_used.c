#include "jail/store/last_used.h"

#include "jail/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define USED_FILE "used"

void last_used_touch(const Store *store, int64_t when) {
    AUTO_ARENA Arena arena = {0};
    const char *path = path_join(&arena, store->folder, USED_FILE);
    const struct timespec times[] = {{.tv_sec = when}, {.tv_sec = when}};
    if (utimensat(AT_FDCWD, path, times, 0) < 0 && errno == ENOENT &&
        mknod(path, S_IFREG | 0600, 0) == 0)
        utimensat(AT_FDCWD, path, times, 0);
}

int64_t last_used_read(const Store *store) {
    AUTO_ARENA Arena arena = {0};
    struct stat status;
    if (stat(path_join(&arena, store->folder, USED_FILE), &status) == 0 ||
        (errno == ENOENT && stat(store->folder, &status) == 0))
        return status.st_mtime;
    return 0;
}
