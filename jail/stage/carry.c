#include "jail/stage/carry.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/bases.h"
#include "jail/stage/compare.h"
#include "jail/stage/journal.h"
#include "jail/stage/note.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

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
    bool to_host = carry->transfer.to_host;
    if (change->parent && change->parent->outcome && lacks_folder(carry, change->parent))
        return change->parent->outcome;
    if (to_host ? change->denied : change->hidden && change->host.mode)
        return OUTCOME_HELD_BACK;
    // An unreadable path can still be discarded if only the jail has it.
    if (change->unreadable && (to_host || change->host.mode))
        return OUTCOME_FAILED;
    if (node_is_special(wanted_of(carry, change)) ||
        (to_host && strcmp(path_name(change->path), DRAFT) == 0))
        return OUTCOME_SKIPPED;
    if (!to_host || !change->conflict)
        return OUTCOME_NONE;
    if (carry->force)
        return change->never_had ? OUTCOME_KEPT : OUTCOME_NONE;
    return OUTCOME_CONFLICT;
}

// Narrows the selection to the paths to be written, and adds the parent folders that they need.
static void choose(const Carry *carry, const Changes *changes) {
    for (size_t i = changes->count; i-- > 0;) {
        Change *change = changes->items[i];
        change->selected &= change->differs;
        // Do not create a new folder if none of the changes in it will be written.
        if (change->selected && !change->is_listed && lacks_folder(carry, change) &&
            !change->needed)
            change->selected = false;
        change->selected |= change->needed;
        if (change->selected && wanted_of(carry, change)->mode && change->parent &&
            lacks_folder(carry, change->parent) && !obstacle(carry, change))
            change->parent->needed = true;
    }
    for (size_t i = 0; i < changes->count; i++) {
        Change *change = changes->items[i];
        if (change->selected)
            change->outcome = obstacle(carry, change);
        if (change->outcome == OUTCOME_FAILED && !change->error)
            change->error = change->parent->error;
    }
}

static void note_failure(const Carry *carry, Change *change) {
    Arena *arena = carry->layer->arena;
    bool to_host = carry->transfer.to_host;
    change->outcome = OUTCOME_FAILED;
    if (to_host && errno == ENOTEMPTY && carry->force && !change->staged.mode)
        change->outcome = OUTCOME_KEPT;
    else if (to_host && (errno == EEXIST || errno == ENOTEMPTY))
        change->outcome = OUTCOME_CONFLICT;
    else if (errno == EAGAIN)
        change->error = "it changed while it was copied";
    else if (!to_host && (errno == EBUSY || errno == EROFS))
        change->error = "a permission rule holds it in place; stop the jail, and discard again";
    else if (!to_host && (errno == ENOSPC || errno == EDQUOT))
        change->error =
            arena_printf(arena, "%s; stop the jail, and discard again", strerror(errno));
    else
        change->error = arena_strdup(arena, strerror(errno));
}

// Passes the outcome of an entry that could not be removed up to its folder, which then cannot be
// removed either. If the jail has replaced that folder with a file, the result is a conflict.
static void keep_parent(const Carry *carry, const Change *change) {
    Change *parent = change->parent;
    if (!parent || !parent->selected || S_ISDIR(wanted_of(carry, parent)->mode) ||
        (parent->outcome && !(parent->outcome == OUTCOME_KEPT && parent->explained)))
        return;
    bool is_in_the_way = change->outcome == OUTCOME_KEPT && parent->staged.mode;
    parent->outcome = is_in_the_way ? OUTCOME_CONFLICT : change->outcome;
    parent->error =
        is_in_the_way ? "the host's folder holds files that the jail never had" : change->error;
    parent->explained = !is_in_the_way;
}

// Removes paths in reverse order, so that a folder's entries go before the folder.
static void remove_all(const Carry *carry, const Changes *changes) {
    for (size_t i = changes->count; i-- > 0;) {
        Change *change = changes->items[i];
        Node *target = target_of(carry, change);
        mode_t wanted = wanted_of(carry, change)->mode;
        if (change->selected && !change->outcome && target->mode &&
            (!wanted || S_ISDIR(wanted) != S_ISDIR(target->mode))) {
            if (transfer_remove(&carry->transfer, change, target) < 0)
                note_failure(carry, change);
            else
                *target = (Node){0};
        }
        if (change->outcome && target->mode)
            keep_parent(carry, change);
    }
}

// Marks a new folder opaque in the layer before apply creates it on the host. A mounted overlay
// believes that the folder exists only in the layer, so it deletes in it without leaving whiteouts.
// Without the mark, the host's copies of those files would reappear at the next mount.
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
                    transfer_put(&carry->transfer, change, wanted, target, &made) < 0)) {
            note_failure(carry, change);
        } else {
            change->outcome = OUTCOME_DONE;
            change->error = NULL;
            change->carried = made;
            target->mode = made.mode;
        }
    }
}

void carry_paths(const Carry *carry, const Changes *some) {
    remove_all(carry, some);
    put_all(carry, some);
}

static void settle(const Carry *carry, Change *change) {
    Stockade__Base *base = change->base;
    bool done = change->outcome == OUTCOME_DONE, to_host = carry->transfer.to_host;
    bool left = change->outcome == OUTCOME_KEPT;
    const Node *host = done && to_host ? &change->carried : &change->host;
    const Node *staged = done && !to_host ? &change->carried : &change->staged;
    if (done && S_ISDIR(staged->mode) && change->needed)
        PROTO_SET(base, complete, true);
    // If the host has changed a path since it was copied, keep the old Base, so that the jail's
    // next change to the path is a conflict.
    bool host_moved_on = (base->settled && base->staged_ctime == staged->ctime) ||
                         ((host->mode ^ staged->mode) & (S_IFMT | ACCESSPERMS));
    if (!done && !left && (change->differs || host_moved_on))
        return;
    PROTO_SET(base, settled, true);
    PROTO_SET(base, left, left);
    PROTO_SET(base, shared, staged->mode && !left);
    PROTO_SET(base, staged_ctime, staged->ctime);
    // The jail has not seen the host's version that was kept, so leave the old Base: its next
    // change there is still a conflict.
    if (left)
        return;
    // Likewise, if both sides created this folder, the jail has not seen the host's entries in it.
    if (!done && S_ISDIR(host->mode) && !S_ISDIR(base->host_mode))
        PROTO_SET(base, since, 0);
    PROTO_SET(base, stale, false);
    base_set_host(base, host);
}

int carry_begin(Carry *carry, Error *err) {
    const Changes *changes = carry->changes;
    choose(carry, changes);
    // Save the Bases before copying. A missing Base is inferred from file times, which copying
    // changes, and we may be killed halfway.
    for (size_t i = 0; i < changes->count; i++) {
        Change *change = changes->items[i];
        bool is_carried = change->selected && !change->outcome;
        if (is_carried && change->staged.mode && wanted_of(carry, change)->mode)
            PROTO_SET(change->base, shared, true);
        if (is_carried && carry->transfer.to_host)
            base_note_unlinking(carry->layer, &change->host);
        bool will_hide = is_carried && carry->transfer.to_host && lacks_folder(carry, change);
        if ((change->hides || will_hide) && !change->unreadable)
            PROTO_SET(change->base, complete, true);
    }
    layer_keep_bases(carry->layer, changes);
    carry->layer->bases->interrupted |= carry->transfer.to_host;
    carry->had_drafts = carry->layer->bases->discard_interrupted;
    carry->layer->bases->discard_interrupted |= !carry->transfer.to_host;
    if (bases_save(carry->layer, err) < 0)
        return -1;
    carry->transfer.journal = journal_begin(carry->layer);
    // From here on, a write to a file on either side changes the ctime that was scanned.
    layer_wait_past(carry->layer, stage_now());
    return 0;
}

int carry_end(Carry *carry, Error *err) {
    fd_close(&carry->transfer.journal);
    if (carry->transfer.to_host && layer_flush_host(carry->layer, err) < 0)
        return -1;
    for (size_t i = 0; i < carry->changes->count; i++)
        settle(carry, carry->changes->items[i]);
    carry->layer->bases->interrupted &= !carry->transfer.to_host;
    carry->layer->bases->discard_interrupted = carry->had_drafts;
    if (bases_save(carry->layer, err) < 0)
        return -1;
    journal_end(carry->layer);
    layer_wait_past(carry->layer, stage_now());
    return 0;
}
