#include "jail/run/sources.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/kernel/mount.h"
#include "jail/kernel/namespaces.h"

#include <errno.h>
#include <unistd.h>

// Most mounts have one owner, so the last mapping is kept.
typedef struct {
    int userns;
    uid_t uid;
    gid_t gid;
} Mapping;

static int map_owner(const Plan *plan, const PlanMount *mount, int tree, Mapping *mapping,
                     Error *err) {
    if (mapping->userns < 0 || mapping->uid != mount->owner_uid ||
        mapping->gid != mount->owner_gid) {
        fd_close(&mapping->userns);
        *mapping = (Mapping){namespaces_for_idmap(&plan->ids, mount, err), mount->owner_uid,
                             mount->owner_gid};
    }
    if (mapping->userns < 0)
        return -1;
    if (mount_idmap(tree, mapping->userns) < 0)
        return fail_errno(err, "its file system cannot be id-mapped");
    return 0;
}

static int open_as_root(const Plan *plan, const PlanMount *mount, int *tree, Mapping *mapping,
                        Error *err) {
    *tree = mount_open_source(mount, err);
    // A container's root may lack the right to mount. Then the jail's init opens the source.
    if (*tree < 0 && err->code != EPERM)
        return -1;
    if (mount->idmap == IDMAP_NO ||
        (*tree >= 0 && map_owner(plan, mount, *tree, mapping, err) == 0))
        return 0;
    if (!error_is_answer(err->code))
        return fail_context(err, "cannot hand %s to the jail", mount->src);
    if (mount->idmap == IDMAP_IF_POSSIBLE ||
        (mount->stored && lchown(mount->src, plan->ids.host_uid, plan->ids.host_gid) == 0))
        return 0;
    error_prefix(err, "cannot hand %s to the jail, which does not run as root", mount->src);
    return fail_hint(err, "chown it to uid %u, or run stockade as an ordinary user",
                     plan->ids.host_uid);
}

static int prepare(const Plan *plan, const PlanMount *mount, int *tree, Mapping *mapping,
                   Error *err) {
    if (mount->create) {
        AUTO_CLOSE int folder = folder_make(mount->src, 0777);
        if (folder < 0)
            return fail_errno(err, "cannot create the folder %s", mount->src);
    }
    return plan->ids.by_root && mount->from_user ? open_as_root(plan, mount, tree, mapping, err)
                                                 : 0;
}

static int prepare_layer(const Plan *plan, size_t index, MountSource *source,
                         TemporaryLayers *layers, Arena *arena, Error *err) {
    const PlanMount *mount = &plan->mounts[index];
    if (!mount->staged || (!mount->layer && !plan->layers_on_disk))
        return 0;
    if (!mount->layer && temporary_layers_make(layers, err) < 0)
        return -1;
    const char *folder =
        mount->layer ? mount->layer : arena_printf(arena, "%s/%zu", layers->path, index);
    if (layer_folders_make(&plan->ids, mount, folder, err) < 0)
        return -1;
    source->layer_path = host_path(arena, folder).real;
    if (plan->ids.by_root)
        source->layer = mount_open_layer(source->layer_path, err);
    return plan->ids.by_root && source->layer < 0 && err->code != EPERM ? -1 : 0;
}

int sources_prepare(const Plan *plan, MountSource *sources, TemporaryLayers *layers, Arena *arena,
                    Error *err) {
    Mapping mapping = {.userns = -1};
    int status = 0;
    for (size_t i = 0; i < plan->mount_count; i++) {
        sources[i] = (MountSource){.tree = -1, .layer = -1};
        if (status == 0)
            status = prepare(plan, &plan->mounts[i], &sources[i].tree, &mapping, err);
        if (status == 0)
            status = prepare_layer(plan, i, &sources[i], layers, arena, err);
    }
    fd_close(&mapping.userns);
    return status;
}

void sources_close(const Plan *plan, MountSource *sources) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        fd_close(&sources[i].tree);
        fd_close(&sources[i].layer);
    }
}
