#include "jail/named/layers.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/base/path.h"
#include "jail/run/layer_folders.h"
#include "jail/stage/note.h"

#include <fcntl.h>

int layers_boot(const Plan *plan, Error *err) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        const PlanMount *mount = &plan->mounts[i];
        if (!mount->layer || mount == plan_rootfs(plan)) // an image is not reviewed
            continue;
        AUTO_ARENA Arena arena = {0};
        AUTO_LAYER Layer layer = LAYER_NONE;
        AUTO_CLOSE int made = mount->create ? folder_make(mount->src, 0777) : -1;
        if (mount->create && made < 0)
            return fail_errno(err, "cannot create the folder %s", mount->src);
        if (layer_folders_make(&plan->ids, mount, mount->layer, err) < 0 ||
            layer_open(&arena, mount->layer, mount->src, true, &layer, err) < 0 ||
            layer_boot(&layer, err) < 0)
            return -1;
    }
    return 0;
}

bool layers_note(const Store *store) {
    AUTO_ARENA Arena arena = {0};
    const char *folder = path_join(&arena, store->folder, STORE_LAYERS);
    AUTO_CLOSEDIR DIR *listing = dir_open(AT_FDCWD, folder);
    for (const struct dirent *entry; listing && (entry = dir_next(listing));) {
        AUTO_LAYER Layer layer = LAYER_NONE;
        Error ignored;
        if (layer_open(&arena, path_join(&arena, folder, entry->d_name), NULL, false, &layer,
                       &ignored) == 0)
            (void)!layer_note(&layer, &ignored);
    }
    return listing;
}
