#include "jail/kernel/freezer.h"

#include "jail/base/buffer.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

// The control file stays open, so that thawing cannot fail for lack of a descriptor.
int freezer_open(const Cgroup *cgroup) {
    AUTO_ARENA Arena arena = {0};
    if (cgroup->parent < 0)
        return -1;
    return openat(cgroup->parent, arena_printf(&arena, "%s/cgroup.freeze", cgroup->name),
                  O_WRONLY | O_CLOEXEC);
}

int freezer_set(int freezer, bool frozen) {
    return pwrite(freezer, frozen ? "1" : "0", 1, 0) < 0 ? -1 : 0;
}

bool freezer_is_frozen(const Cgroup *cgroup) {
    AUTO_ARENA Arena arena = {0};
    AUTO_BUFFER Buffer events = {0};
    const char *path = arena_printf(&arena, "%s/cgroup.events", cgroup->name);
    return buffer_read_file(&events, cgroup->parent, path, 4096) == 0 &&
           strstr(buffer_text(&events), "frozen 1");
}
