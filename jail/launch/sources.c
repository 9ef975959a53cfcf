#include "jail/launch/sources.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/kernel/mount.h"
#include "jail/kernel/namespaces.h"

#include <errno.h>
#include <unistd.h>

// The user namespace of the last id-mapped mount. It is cached because most mounts have the same
// owner.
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

typedef struct {
    const Plan *plan;
    Mapping mapping;
    SourceHoldings *holdings;
    Arena *arena;
    Strings *warnings;
} Preparation;

// As loan_begin().
static int lend(const Preparation *work, const PlanMount *mount, Error *err) {
    Loan loan;
    int lent = loan_begin(&work->plan->ids, mount, &loan, err);
    if (lent <= 0)
        return lent;
    ARENA_PUSH(work->arena, work->holdings->loans, work->holdings->loan_count, loan);
    strings_add(work->arena, work->warnings,
                arena_printf(work->arena,
                             "%s cannot be id-mapped, so it belongs to uid %d until the jail ends",
                             mount->src, HOST_ID_FOR_ROOT));
    return 1;
}

static int open_as_root(Preparation *work, const PlanMount *mount, int *tree, Error *err) {
    const Identity *ids = &work->plan->ids;
    *tree = mount_open_source(mount, err);
    // A container's root may lack the right to mount. Then the jail's init opens the source.
    if (*tree < 0 && err->code != EPERM)
        return -1;
    if (mount->idmap == IDMAP_NO)
        return loan_is_running(ids, mount) && lend(work, mount, err) < 0 ? -1 : 0;
    if (*tree >= 0 && map_owner(work->plan, mount, *tree, &work->mapping, err) == 0)
        return 0;
    if (!error_is_answer(err->code))
        return fail_context(err, "cannot hand %s to the jail", mount->src);
    if (mount->idmap == IDMAP_IF_POSSIBLE ||
        (mount->stored && lchown(mount->src, ids->host_uid, ids->host_gid) == 0))
        return 0;
    int lent = mount->owner_uid == 0 ? lend(work, mount, err) : 0;
    if (lent)
        return lent < 0 ? -1 : 0;
    error_prefix(err, "cannot hand %s to the jail, which does not run as root", mount->src);
    return fail_hint(err, "chown it to uid %u, or run stockade as an ordinary user", ids->host_uid);
}

static int prepare(Preparation *work, const PlanMount *mount, int *tree, Error *err) {
    if (mount->create && mount->kind == MOUNT_MASK) {
        // Where the caller cannot make it, neither can the jail.
        if (mkdir(mount->src, 0700) < 0 && errno != EEXIST && errno != EROFS && errno != EACCES)
            return fail_errno(err, "cannot create the folder %s", mount->src);
    } else if (mount->create) {
        AUTO_CLOSE int folder = folder_make(mount->src, 0777);
        if (folder < 0)
            return fail_errno(err, "cannot create the folder %s", mount->src);
    }
    return identity_leaves_root(&work->plan->ids) && mount->from_user
               ? open_as_root(work, mount, tree, err)
               : 0;
}

static int prepare_layer(const Preparation *work, size_t index, MountSource *source, Error *err) {
    const Plan *plan = work->plan;
    const PlanMount *mount = &plan->mounts[index];
    TemporaryLayers *layers = &work->holdings->layers;
    if (!mount->staged || (!mount->layer && !plan->layers_on_disk))
        return 0;
    if (!mount->layer && temporary_layers_make(layers, err) < 0)
        return -1;
    const char *folder =
        mount->layer ? mount->layer : arena_printf(work->arena, "%s/%zu", layers->path, index);
    if (layer_folders_make(&plan->ids, mount, folder, err) < 0)
        return -1;
    if (!layer_folders_show_types(folder))
        strings_add(work->arena, work->warnings,
                    arena_printf(work->arena,
                                 "the file system of %s lacks file types in its folders (d_type), "
                                 "so a staged folder cannot be removed",
                                 folder));
    source->layer_path = host_path(work->arena, folder).real;
    if (identity_leaves_root(&plan->ids))
        source->layer = mount_open_layer(source->layer_path, err);
    return identity_leaves_root(&plan->ids) && source->layer < 0 && err->code != EPERM ? -1 : 0;
}

int sources_prepare(const Plan *plan, MountSource *sources, SourceHoldings *holdings, Arena *arena,
                    Strings *warnings, Error *err) {
    Preparation work = {plan, {.userns = -1}, holdings, arena, warnings};
    int status = 0;
    for (size_t i = 0; i < plan->mount_count; i++) {
        sources[i] = (MountSource){.tree = -1, .layer = -1};
        if (status == 0)
            status = prepare(&work, &plan->mounts[i], &sources[i].tree, err);
        if (status == 0)
            status = prepare_layer(&work, i, &sources[i], err);
    }
    fd_close(&work.mapping.userns);
    return status;
}

int sources_outlast(const SourceHoldings *holdings, int init, Error *err) {
    for (size_t i = 0; i < holdings->loan_count; i++)
        if (loan_outlast(&holdings->loans[i], init, err) < 0)
            return -1;
    return 0;
}

void sources_release(SourceHoldings *holdings) {
    temporary_layers_remove(&holdings->layers);
    while (holdings->loan_count)
        loan_end(&holdings->loans[--holdings->loan_count]);
}

void sources_close(const Plan *plan, MountSource *sources) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        fd_close(&sources[i].tree);
        fd_close(&sources[i].layer);
    }
}
