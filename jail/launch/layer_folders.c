#include "jail/launch/layer_folders.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/base/janitor.h"
#include "jail/kernel/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { REMOVAL_TRIES = 500 };

static int make_part(const Identity *ids, int layer, const char *name, mode_t mode) {
    if (mkdirat(layer, name, 0700) == 0 ? fchmodat(layer, name, mode, 0) < 0 : errno != EEXIST)
        return -1;
    return identity_leaves_root(ids)
               ? fchownat(layer, name, ids->host_uid, ids->host_gid, AT_SYMLINK_NOFOLLOW)
               : 0;
}

int layer_folders_make(const Identity *ids, const PlanMount *mount, const char *folder,
                       Error *err) {
    AUTO_ARENA Arena arena = {0};
    const char *real = host_path(&arena, folder).real;
    struct stat source = {.st_mode = 0755};
    if (stat(mount->src, &source) < 0 && !error_is_answer(errno))
        return fail_errno(err, "cannot examine %s", mount->src);
    AUTO_CLOSE int layer = folder_make(real, 0700);
    // The overlay's root folder takes its mode from "upper", so give that the source's mode.
    if (layer < 0 || make_part(ids, layer, ".", 0700) < 0 ||
        make_part(ids, layer, "work", 0700) < 0 ||
        make_part(ids, layer, "upper", (source.st_mode & ACCESSPERMS) | S_IRWXU) < 0)
        return fail_errno(err, "cannot create the layer %s", folder);
    // Probe for user extended attributes. Without them overlayfs still mounts, but fails later when
    // the jail replaces a folder.
    if (setxattr(real, "user.stockade", "layer", strlen("layer"), 0) < 0)
        return fail(err, errno,
                    "cannot stage %s: the file system of %s cannot carry an overlay, because it "
                    "does not take extended attributes (%s)%s",
                    mount->src, folder, strerror(errno),
                    mount->layer ? "; set STOCKADE_HOME to a folder on ext4, XFS or Btrfs" : "");
    return 0;
}

bool layer_folders_show_types(const char *folder) {
    AUTO_CLOSEDIR DIR *listing = dir_open(AT_FDCWD, folder);
    const struct dirent *entry = listing ? dir_next(listing) : NULL;
    return !entry || entry->d_type != DT_UNKNOWN;
}

// Retries, because after the launcher is killed the jail may go on creating files for a moment.
static int remove_when_still(void *path, Error *err) {
    for (int tries = 0; tries < REMOVAL_TRIES; tries++, usleep(10000))
        if ((folder_empty(AT_FDCWD, path, NULL) == 0 && rmdir(path) == 0) || errno == ENOENT)
            return 0;
        else if (errno != ENOTEMPTY)
            break;
    return fail_errno(err, "cannot remove %s", (const char *)path);
}

// What the caller cannot remove belongs to the other users of an image's jail.
static void remove_folder(const void *path) {
    Error err;
    Identity ids;
    if (remove_when_still((void *)path, &err) < 0 &&
        identity_for_image(0, 0, false, &ids, &err) == 0)
        (void)!owner_run(&ids, remove_when_still, (void *)path, &err);
}

int temporary_layers_make(TemporaryLayers *layers, Error *err) {
    uint64_t random = 0;
    if (layers->path[0])
        return 0;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail_errno(err, "cannot choose a name for the staged layer");
    (void)snprintf(layers->path, sizeof layers->path, TEMPORARY_LAYERS "/stockade-%016" PRIx64,
                   random);
    layers->janitor = janitor_start(remove_folder, layers->path, -1);
    if (layers->janitor > 0 && mkdir(layers->path, 0700) == 0)
        return 0;
    error_set_errno(err, "cannot create %s for the staged layer", layers->path);
    janitor_dismiss(&layers->janitor);
    layers->path[0] = '\0';
    return -1;
}

void temporary_layers_remove(TemporaryLayers *layers) {
    if (layers->path[0])
        remove_folder(layers->path);
    janitor_dismiss(&layers->janitor);
    layers->path[0] = '\0';
}
