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
#include <string.h>
#include <unistd.h>

typedef struct {
    Arena *arena;
    const Store *store;
    Plan plan;
    Strings paths; // relative to the mount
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

static int prepare(const Store *store, const Selection *selection, Review *review, Context *context,
                   Error *err) {
    Record record;
    *context = (Context){.arena = store->arena, .store = store, .review = review};
    if (record_read(store, &record, err) < 0 ||
        choose_mount(context, record.config, selection, err) < 0 ||
        read_paths(context, selection, err) < 0)
        return -1;
    return run_plan(store->arena, record.config, &context->plan, err);
}

// The planned mount, and the places of the mounts inside it. NULL if it is optional and absent.
static const PlanMount *find_planned(const Context *context, Strings *mount_points) {
    const PlanMount *planned = NULL;
    for (size_t i = 0; i < context->plan.mount_count; i++) {
        const PlanMount *mount = &context->plan.mounts[i];
        const char *rest = planned ? path_below(planned->dst, mount->dst) : NULL;
        if (rest && mount->kind != MOUNT_PIN)
            strings_add(context->arena, mount_points, rest);
        if (mount->layer &&
            strcmp(path_name(mount->layer), path_name(context->review->mount->layer)) == 0)
            planned = mount;
    }
    return planned;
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
static int open_layer(const Context *context, Strings *mount_points, Error *err) {
    const PlanMount *planned = find_planned(context, mount_points);
    if (planned && layer_open(context->arena, planned->layer, planned->src, true,
                              &context->review->layer, err) == 0)
        return 1;
    return !planned || err->code == ENOENT ? 0 : -1;
}

static int scan(const Context *context, const Strings *mount_points, Error *err) {
    Review *review = context->review;
    Error ignored; // as in layers_note()
    (void)!layer_note(&review->layer, &ignored);
    if (changes_scan(&review->layer, mount_points, &review->changes, err) < 0)
        return -1;
    changes_mark_denied(&review->changes, context->plan.guards.rules, review->mount->dst);
    return select_changes(context, err);
}

// Returns 1 if there is a layer.
static int open_and_scan(const Context *context, Error *err) {
    Strings mount_points = {0};
    int found = open_layer(context, &mount_points, err);
    if (found <= 0)
        return found;
    namespaces_override_own_modes();
    return scan(context, &mount_points, err) < 0 ? -1 : 1;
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

// It works even on a layer that cannot be scanned, which then has nothing to list.
static int discard_whole_layer(const Context *context, Error *err) {
    Review *review = context->review;
    if (open_and_scan(context, err) <= 0 && review->layer.upper < 0)
        return err->code == ENOENT || !review->layer.arena ? 0 : -1;
    if (layer_drop(&review->layer, "") < 0)
        return fail_errno(err, "cannot delete the layer of %s", review->mount->dst);
    for (size_t i = 0; i < review->changes.count; i++)
        review->changes.items[i]->outcome =
            review->changes.items[i]->differs ? OUTCOME_DONE : OUTCOME_NONE;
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

// Writing through the jail's own view keeps the overlay coherent for the processes that use it.
// From inside its mount namespace, a file that a permission rule covers cannot lose its cover.
static int discard_in_jail(const Context *context, Error *err) {
    Review *review = context->review;
    Strings mount_points = {0};
    CLEANUP(fds_close) Fds namespaces = {0};
    if (named_use(context->store, &(Wish){0}, ask_for_namespaces, &namespaces, err) < 0)
        return -1;
    int found = open_layer(context, &mount_points, err);
    if (found <= 0)
        return found;
    if (namespaces_visit(&namespaces, &context->plan.ids, err) < 0)
        return -1;
    if (scan(context, &mount_points, err) < 0)
        return fail_hint(err, "stop the jail, and then discard everything");
    AUTO_CLOSE int view = open(review->mount->dst, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (view < 0)
        return fail_errno(err, "cannot open %s in the jail", review->mount->dst);
    return changes_discard(&review->layer, &review->changes, view, err);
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
