#include "jail/stage/carry.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/compare.h"
#include "jail/stage/note.h"
#include "jail/stage/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

typedef struct {
    Layer *layer;
    Transfer transfer;
    bool force;
} Carry;

static Node *target_of(const Carry *carry, Change *change) {
    return carry->transfer.to_host ? &change->host : &change->staged;
}

static const Node *wanted_of(const Carry *carry, const Change *change) {
    return carry->transfer.to_host ? &change->staged : &change->host;
}

static bool lacks_folder(const Carry *carry, Change *change) {
    return S_ISDIR(wanted_of(carry, change)->mode) && !S_ISDIR(target_of(carry, change)->mode);
}

static Outcome obstacle(const Carry *carry, Change *change) {
    if (change->parent && change->parent->outcome && lacks_folder(carry, change->parent))
        return change->parent->outcome;
    if (carry->transfer.to_host ? change->denied : change->hidden && change->host.mode)
        return OUTCOME_HELD_BACK;
    if (node_is_special(wanted_of(carry, change)) ||
        (carry->transfer.to_host && strcmp(path_name(change->path), DRAFT) == 0))
        return OUTCOME_SKIPPED;
    return carry->transfer.to_host && change->conflict && !carry->force ? OUTCOME_CONFLICT
                                                                        : OUTCOME_NONE;
}

// What was applied, and has changed on the host since, is no change; but discard refreshes it too.
static void take_in_outdated(const Layer *layer, const Changes *changes) {
    for (size_t i = 0; i < changes->count; i++) {
        Change *change = changes->items[i];
        if (change->selected && !change->differs && change->base->settled)
            change->differs = change_is_equal(layer, change) == 0;
    }
}

// Leaves selected just what is to be written, with the folders that it needs.
static void choose(const Carry *carry, const Changes *changes) {
    for (size_t i = changes->count; i-- > 0;) {
        Change *change = changes->items[i];
        change->selected &= change->differs;
        // A folder that is new only for what is held back in it is held back too.
        if (change->selected && !change->is_listed && lacks_folder(carry, change) &&
            !change->needed)
            change->selected = false;
        change->selected |= change->needed;
        if (change->selected && wanted_of(carry, change)->mode && change->parent &&
            lacks_folder(carry, change->parent) && !obstacle(carry, change))
            change->parent->needed = true;
    }
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i]->selected)
            changes->items[i]->outcome = obstacle(carry, changes->items[i]);
}

static void note_failure(const Carry *carry, Change *change) {
    bool raced = carry->transfer.to_host && (errno == EEXIST || errno == ENOTEMPTY);
    change->outcome = raced ? OUTCOME_CONFLICT : OUTCOME_FAILED;
    if (!carry->transfer.to_host && (errno == EBUSY || errno == EROFS))
        change->error =
            "a permission rule holds it in place; stop the jail, and discard everything";
    else if (!raced)
        change->error = arena_strdup(carry->layer->arena, strerror(errno));
}

// What is in a folder goes before the folder, which stays for the same reason as anything in it.
static void remove_all(const Carry *carry, const Changes *changes) {
    for (size_t i = changes->count; i-- > 0;) {
        Change *change = changes->items[i], *parent = change->parent;
        Node *target = target_of(carry, change);
        mode_t wanted = wanted_of(carry, change)->mode;
        if (change->selected && !change->outcome && target->mode &&
            (!wanted || S_ISDIR(wanted) != S_ISDIR(target->mode))) {
            if (transfer_remove(&carry->transfer, change->path, target) < 0)
                note_failure(carry, change);
            else
                *target = (Node){0};
        }
        if (change->outcome && target->mode && parent && parent->selected && !parent->outcome &&
            !S_ISDIR(wanted_of(carry, parent)->mode)) {
            parent->outcome = change->outcome;
            parent->error = change->error;
            parent->explained = true;
        }
    }
}

// A mounted overlay has looked this folder up as the layer's alone, and will delete in it without
// leaving whiteouts. Marked opaque, it means the same on disk once the host has the folder too.
static int keep_hiding(const Carry *carry, Change *change) {
    if (!carry->transfer.to_host || !lacks_folder(carry, change))
        return 0;
    change->hides = true;
    AUTO_CLOSE int folder = stage_open(carry->layer->upper, change->path, O_RDONLY | O_DIRECTORY);
    return folder < 0 ? -1 : fsetxattr(folder, "user.overlay.opaque", "y", 1, 0);
}

static void put_all(const Carry *carry, const Changes *changes) {
    for (size_t i = 0; i < changes->count; i++) {
        Change *change = changes->items[i];
        if (!change->selected || change->outcome)
            continue;
        Node *target = target_of(carry, change), made = {0};
        const Node *wanted = wanted_of(carry, change);
        if (change->parent && change->parent->outcome > OUTCOME_DONE &&
            lacks_folder(carry, change->parent)) {
            change->outcome = change->parent->outcome;
            change->error = change->parent->error;
        } else if (wanted->mode &&
                   (keep_hiding(carry, change) < 0 ||
                    transfer_put(&carry->transfer, change->path, wanted, target, &made) < 0)) {
            note_failure(carry, change);
        } else {
            change->outcome = OUTCOME_DONE;
            change->carried = made;
            target->mode = made.mode;
        }
    }
}

static void settle(const Carry *carry, Change *change) {
    Stockade__Base *base = change->base;
    bool done = change->outcome == OUTCOME_DONE, to_host = carry->transfer.to_host;
    const Node *host = done && to_host ? &change->carried : &change->host;
    const Node *staged = done && !to_host ? &change->carried : &change->staged;
    if (change->hides || (done && S_ISDIR(staged->mode) && change->needed))
        PROTO_SET(base, complete, true);
    // One that only the host has moved on from keeps the base that says so.
    bool host_moved_on = (base->settled && base->staged_ctime == staged->ctime) ||
                         ((host->mode ^ staged->mode) & ACCESSPERMS);
    if (!done && (change->differs || host_moved_on))
        return;
    if (done && !S_ISDIR(base->host_mode))
        PROTO_SET(base, host_inode, host->inode);
    PROTO_SET(base, settled, true);
    PROTO_SET(base, shared, staged->mode != 0);
    PROTO_SET(base, stale, false);
    PROTO_SET(base, host_mode, host->mode);
    PROTO_SET(base, host_ctime, host->ctime);
    PROTO_SET(base, staged_ctime, staged->ctime);
}

static int carry_changes(const Carry *carry, const Changes *changes, Error *err) {
    choose(carry, changes);
    // Carrying moves the times that a missing Base is made from, and may be cut short.
    for (size_t i = 0; i < changes->count; i++) {
        const Change *change = changes->items[i];
        if (change->selected && !change->outcome && change->staged.mode &&
            wanted_of(carry, change)->mode)
            PROTO_SET(change->base, shared, true);
    }
    layer_keep_bases(carry->layer, changes);
    if (layer_save(carry->layer, err) < 0)
        return -1;
    // From here on, a write to a file on either side changes the ctime that was scanned.
    layer_wait_past(carry->layer, stage_now());
    remove_all(carry, changes);
    put_all(carry, changes);
    // Only what has reached the disk may be taken out of the layer.
    AUTO_CLOSE int written = openat(carry->transfer.to, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (carry->transfer.to_host && (written < 0 || syncfs(written) < 0))
        return fail_errno(err, "cannot flush the changes to disk");
    for (size_t i = 0; i < changes->count; i++)
        settle(carry, changes->items[i]);
    int status = layer_save(carry->layer, err);
    layer_wait_past(carry->layer, stage_now());
    return status;
}

int changes_apply(Layer *layer, const Changes *changes, bool force, Error *err) {
    Transfer transfer = {.from = layer->upper, .to = layer->host, .to_host = true};
    return carry_changes(&(Carry){layer, transfer, force}, changes, err);
}

int changes_discard(Layer *layer, const Changes *changes, int view, Error *err) {
    take_in_outdated(layer, changes);
    return carry_changes(&(Carry){layer, {.from = layer->host, .to = view}, false}, changes, err);
}
