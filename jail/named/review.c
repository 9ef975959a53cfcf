#include "jail/named/review.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/kernel/namespaces.h"
#include "jail/named/named.h"
#include "jail/run/run.h"
#include "jail/stage/carry.h"
#include "jail/stage/denial.h"
#include "jail/stage/note.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    Arena *arena;
    const Store *store;
    Plan plan;
    const PlanMount *planned;    // NULL if the mount is optional and absent
    Strings paths, mount_points; // relative to the mount
    Review *review;
} Context;

static bool is_reviewable(const ConfigMount *mount) {
    return mount->access == STOCKADE__ACCESS__STAGED && mount->role != ROLE_ROOTFS;
}

// The part of an absolute path below the mount, in the jail or on the host; or NULL.
static const char *inside(Arena *arena, const ConfigMount *mount, const char *path) {
    path = path_normalize(arena, path);
    const char *rest = path_below(mount->dst, path);
    return rest ? rest : path_below(mount->src, path);
}

static int choose_mount(const Context *context, const Config *config, const Selection *selection,
                        Error *err) {
    Review *review = context->review;
    const char *first = selection->paths.count && selection->paths.items[0][0] == '/'
                            ? selection->paths.items[0]
                            : NULL;
    for (size_t i = 0; i < config->mount_count; i++) {
        const ConfigMount *mount = &config->mounts[i];
        if (!is_reviewable(mount))
            continue;
        bool better = first ? inside(context->arena, mount, first) &&
                                  (!review->mount || path_below(review->mount->dst, mount->dst))
                            : !review->mount;
        if (better && review->mount)
            strings_add(context->arena, &review->others, review->mount->dst);
        if (better)
            review->mount = mount;
        else
            strings_add(context->arena, &review->others, mount->dst);
    }
    if (review->mount)
        return 0;
    if (review->others.count)
        return fail(err, EINVAL, "%s is not in a staged mount of the jail, such as %s", first,
                    review->others.items[0]);
    return fail(
        err, EINVAL,
        "the jail \"%s\" has no staged folder; give its workspace or a mount `access: STAGED`",
        context->store->name);
}

static int read_paths(Context *context, const Selection *selection, Error *err) {
    const ConfigMount *mount = context->review->mount;
    for (size_t i = 0; i < selection->paths.count; i++) {
        const char *given = selection->paths.items[i];
        const char *path =
            given[0] ? inside(context->arena, mount, path_join(context->arena, mount->dst, given))
                     : NULL;
        if (!path)
            return fail(err, EINVAL, "\"%s\" is not inside the staged folder %s", given,
                        mount->dst);
        strings_add(context->arena, &context->paths, path);
    }
    return 0;
}

static void find_planned(Context *context) {
    const char *key = path_name(context->review->mount->layer);
    for (size_t i = 0; i < context->plan.mount_count; i++) {
        const PlanMount *mount = &context->plan.mounts[i];
        const char *rest = context->planned ? path_below(context->planned->dst, mount->dst) : NULL;
        if (rest && mount->kind != MOUNT_PIN)
            strings_add(context->arena, &context->mount_points, rest);
        if (mount->layer && strcmp(path_name(mount->layer), key) == 0)
            context->planned = mount;
    }
}

static int prepare(const Store *store, const Selection *selection, Review *review, Context *context,
                   Error *err) {
    Record record;
    *context = (Context){.arena = store->arena, .store = store, .review = review};
    if (record_read(store, &record, err) < 0 ||
        choose_mount(context, record.config, selection, err) < 0 ||
        read_paths(context, selection, err) < 0 ||
        run_plan(store->arena, record.config, &context->plan, err) < 0)
        return -1;
    find_planned(context);
    return 0;
}

static int select_changes(const Context *context, Error *err) {
    const Changes *changes = &context->review->changes;
    for (size_t i = 0; i < changes->count; i++)
        changes->items[i]->selected = !context->paths.count;
    for (size_t p = 0; p < context->paths.count; p++) {
        const char *path = context->paths.items[p];
        AUTO_CLOSE int on_host = stage_open(context->review->layer.host, path, O_PATH | O_NOFOLLOW);
        bool known = on_host >= 0;
        for (size_t i = 0; i < changes->count; i++)
            if (!path[0] || path_below(path, changes->items[i]->path))
                known = changes->items[i]->selected = true;
        if (!known)
            return fail(err, ENOENT, "%s is neither in the jail's %s nor on the host", path,
                        context->review->mount->dst);
    }
    return 0;
}

// Returns 1 once the layer is open, and 0 if there is none yet.
static int open_layer(const Context *context, Error *err) {
    const PlanMount *planned = context->planned;
    if (planned && layer_open(context->arena, planned->layer, planned->src, true,
                              &context->review->layer, err) == 0)
        return 1;
    return !planned || err->code == ENOENT ? 0 : -1;
}

static int scan(const Context *context, Error *err) {
    Review *review = context->review;
    Error ignored; // as in layers_note()
    (void)!layer_note(&review->layer, &ignored);
    if (changes_scan(&review->layer, &context->mount_points, &review->changes, err) < 0)
        return -1;
    // The rules are about the place that an image's symlinks lead to.
    changes_mark_denied(&review->changes, context->plan.guards.rules, context->planned->dst);
    return select_changes(context, err);
}

static bool shuts_owner_out(mode_t mode) {
    mode_t needed = S_ISDIR(mode) ? S_IRWXU : S_IRUSR;
    return mode && (mode & needed) != needed;
}

static bool needs_override(const Review *review) {
    for (size_t i = 0; i < review->changes.count; i++)
        if (shuts_owner_out(review->changes.items[i]->host.mode) ||
            shuts_owner_out(review->changes.items[i]->staged.mode))
            return true;
    return false;
}

// Returns 1 if there is a layer. The override comes only at need, because under it apply cannot
// give a file any group but the primary one.
static int open_and_scan(const Context *context, Error *err) {
    int found = open_layer(context, err);
    if (found <= 0 || (scan(context, err) == 0 && !needs_override(context->review)))
        return found;
    namespaces_override_own_modes();
    return scan(context, err) < 0 ? -1 : 1;
}

int review_diff(const Store *store, const Selection *selection, Review *review, Error *err) {
    Context context;
    if (prepare(store, selection, review, &context, err) < 0 || open_and_scan(&context, err) < 0)
        return -1;
    fd_close(&review->layer.folder); // a pager must not hold up an apply
    return 0;
}

int review_apply(const Store *store, const Selection *selection, Review *review, Error *err) {
    Context context;
    int found =
        prepare(store, selection, review, &context, err) < 0 ? -1 : open_and_scan(&context, err);
    return found <= 0 ? found
                      : changes_apply(&review->layer, &review->changes, selection->force, err);
}

// The way out of any trouble with a layer, so the scan serves only to list what goes.
static int discard_whole_layer(const Context *context, Error *err) {
    Review *review = context->review;
    int found = open_and_scan(context, err);
    if (review->layer.upper < 0)
        return found;
    if (found < 0)
        review->changes = (Changes){0};
    namespaces_override_own_modes();
    if (layer_drop(&review->layer, "") < 0)
        return fail_errno(err, "cannot delete the layer of %s", review->mount->dst);
    for (size_t i = 0; i < review->changes.count; i++)
        if (review->changes.items[i]->differs)
            review->changes.items[i]->outcome = OUTCOME_DONE;
    return 0;
}

static int ask_for_namespaces(int connection, void *namespaces, Error *err) {
    AUTO_ARENA Arena arena = {0};
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    Stockade__Event *event = NULL;
    PROTO_SET(&request, visit, true);
    if (control_send(connection, &request.base, NULL) < 0 ||
        control_receive_event(connection, &arena, &event, namespaces) <= 0)
        return fail(err, ECONNRESET, "the jail stopped");
    return 0;
}

// The jail can rename a folder above the mount, and leave something else in its place.
static int open_view(const char *dst, Error *err) {
    struct statx status;
    AUTO_CLOSE int view =
        fd_open_resolved(AT_FDCWD, dst, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (view < 0 || statx(view, "", AT_EMPTY_PATH, 0, &status) < 0 ||
        !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return fail(err, ESTALE,
                    "the jail has moved or closed the way to %s; stop it, and discard again", dst);
    return fd_take(&view);
}

// Writing through the jail's own view keeps the overlay coherent for the processes that use it.
// From inside its mount namespace, a file that a permission rule covers cannot lose its cover.
static int discard_in_jail(const Context *context, Error *err) {
    Review *review = context->review;
    CLEANUP(fds_close) Fds namespaces = {0};
    if (named_use(context->store, &(Wish){0}, ask_for_namespaces, &namespaces, err) < 0)
        return -1;
    int found = open_layer(context, err);
    if (found <= 0)
        return found;
    if (namespaces_visit(&namespaces, &context->plan.ids, err) < 0)
        return -1;
    if (scan(context, err) < 0)
        return err->code == ENOENT ? -1
                                   : fail_hint(err, "stop the jail, and then discard everything");
    AUTO_CLOSE int view = open_view(context->planned->dst, err);
    return view < 0 ? -1 : changes_discard(&review->layer, &review->changes, view, err);
}

int review_discard(const Store *store, const Selection *selection, Review *review, Error *err) {
    Context context;
    if (prepare(store, selection, review, &context, err) < 0)
        return -1;
    AUTO_CLOSE int stopped = context.paths.count ? -1 : store_lock(store, false, err);
    return stopped >= 0 ? discard_whole_layer(&context, err) : discard_in_jail(&context, err);
}

void review_close(Review *review) {
    layer_close(&review->layer);
}
