#include "jail/stage/compare.h"

#include "jail/base/fd.h"
#include "jail/stage/bases.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK = 65536 };

// Whether the host has put another folder in this one's place since its Base was made.
static bool is_swapped(const Change *folder) {
    return S_ISDIR(folder->host.mode) && folder->base->host_inode != folder->host.inode;
}

static int64_t earlier(int64_t left, int64_t right) {
    return left < right ? left : right;
}

// Reads the status of the path's parent folder on the host. Returns -1 with errno.
static int read_folder_above(const Layer *layer, const Change *change, Node *above) {
    if (!change->parent)
        return node_read(layer->host, "", false, above);
    // Do not reuse the parent's Node: it was read before the entries, and one may have been
    // replaced in between.
    AUTO_CLOSE int folder = stage_open_parent(layer->host, change->path);
    return folder < 0 ? -1 : node_read(folder, "", false, above);
}

// Whether the host may have renamed this folder into place, bringing files whose old times would
// hide that they are new here. A rename changes the ctime of the folder and of its new parent, but
// not the folder's mtime. So a ctime that equals the mtime is taken as an entry being added or
// removed, except in an opaque folder, where a wrong guess would delete the host's files.
static bool may_have_moved_in(const Layer *layer, const Change *change, int64_t since) {
    const Node *host = &change->host;
    bool hidden = change->parent && change->parent->hides;
    Node above;
    since = hidden ? earlier(since, layer->bases->booted_at) : layer->bases->booted_at;
    return S_ISDIR(host->mode) && host->ctime > since && (hidden || host->ctime > host->mtime) &&
           (read_folder_above(layer, change, &above) < 0 || above.ctime > since);
}

// Whether the host's file is the one that had this name when the jail started. If the host replaces
// a file, a mounted overlay goes on showing the old one. A newly created replacement has a later
// btime. An old file moved or linked here has a ctime well past its mtime, unless the host also
// writes to it at that time or later.
static bool is_same_file(const Layer *layer, const Change *change) {
    const Node *host = &change->host;
    int64_t booted_at = layer->bases->booted_at;
    Node above;
    // With a ctime in whole seconds, we cannot tell whether an edit came before or after a note.
    if (!host->btime || host->btime > booted_at || host->ctime % SECOND == 0)
        return false;
    // An editor may set the owner and the mode just after it has written.
    bool was_edited = host->mtime > booted_at && host->mtime <= host->ctime &&
                      host->ctime - host->mtime < SECOND / 2 && host->links == 1;
    return S_ISDIR(host->mode) || host->ctime <= booted_at || was_edited ||
           (read_folder_above(layer, change, &above) == 0 && above.ctime <= booted_at);
}

// Returns the time up to which the jail saw the host's changes to this path, or 0 if unknown. The
// path was not in the layer at the last note, so the jail started from the host's file as of that
// note, provided that the file was not replaced. If it may have been, only the jail's start time is
// safe.
static int64_t seen_until(const Layer *layer, const Change *change) {
    const Change *parent = change->parent;
    if (change->unreadable || (parent && (!parent->base->since || is_swapped(parent))))
        return 0;
    int64_t since = layer->bases->noted_at;
    int64_t entered_at = change->staged.mode ? change->staged.ctime : change->staged.deleted_at;
    if (parent && (parent->hides || parent->base->unread || !S_ISDIR(parent->base->host_mode)))
        since = parent->base->since;
    else if (entered_at && entered_at < layer->expects_bases_until)
        return 0;
    return !change->host.mode || is_same_file(layer, change)
               ? since
               : earlier(since, layer->bases->booted_at);
}

// Whether the file is unchanged except that another of its hard links was removed or replaced,
// which updates only its ctime.
static bool only_lost_link(const Node *host, const Stockade__Base *base) {
    return host->links < base->host_links && host->inode == base->host_inode &&
           host->mode == base->host_mode && host->mtime == base->host_mtime &&
           host->size == base->host_size;
}

// The ctime of a file or symlink, ignoring updates caused by apply replacing its other hard links.
static int64_t hosts_own_ctime(const Layer *layer, const Node *host) {
    const Stockade__Base *before = bases_find_unlinked(layer, host->inode);
    return before && only_lost_link(host, before) ? before->host_ctime : host->ctime;
}

void base_note_unlinking(const Layer *layer, const Node *host) {
    if (S_ISDIR(host->mode) || host->links < 2 || host->ctime > layer->bases->booted_at)
        return;
    Stockade__Base *before = arena_alloc(layer->arena, sizeof *before);
    stockade__base__init(before);
    base_set_host(before, host);
    ARENA_PUSH(layer->arena, layer->bases->unlinked, layer->bases->n_unlinked, before);
}

void base_set_host(Stockade__Base *base, const Node *host) {
    // Keep a folder's original inode number, so that is_swapped() can detect a replacement.
    if (!S_ISDIR(base->host_mode) || !S_ISDIR(host->mode))
        PROTO_SET(base, host_inode, host->inode);
    PROTO_SET(base, host_mode, host->mode);
    PROTO_SET(base, host_ctime, host->ctime);
    bool is_linked = !S_ISDIR(host->mode) && host->links > 1;
    base->has_host_mtime = base->has_host_size = base->has_host_links = is_linked;
    base->host_mtime = host->mtime;
    base->host_size = host->size;
    base->host_links = is_linked ? host->links : 0;
}

Stockade__Base *base_for(const Layer *layer, const Change *change) {
    Stockade__Base *base = arena_alloc(layer->arena, sizeof *base);
    const Node *host = &change->host;
    stockade__base__init(base);
    base->path = (char *)change->path;
    base_set_host(base, host);
    int64_t since = seen_until(layer, change);
    PROTO_SET(base, since, may_have_moved_in(layer, change, since) ? 0 : since);
    // Use a folder's btime: its ctime changes with its entries, which are judged on their own.
    int64_t changed_at = S_ISDIR(host->mode) ? host->btime : hosts_own_ctime(layer, host);
    // A time in whole seconds may mean any moment of that second, so assume the latest. This is not
    // needed when `since` is the boot time, because a boot waits for the second to end.
    if (changed_at && changed_at % SECOND == 0 && since > layer->bases->booted_at)
        changed_at += SECOND;
    PROTO_SET(base, stale, changed_at > since || change->unreadable);
    return base;
}

// When a folder has newly become opaque, the jail could still see the host's entries in it at the
// last note, so `since` advances to that time.
void base_note_hiding(const Layer *layer, Change *folder) {
    Stockade__Base *base = folder->base;
    if (base->hid == folder->hides)
        return;
    bool was_watched =
        !folder->is_new && !layer->expects_bases_until && !base->unread && S_ISDIR(base->host_mode);
    if (folder->hides && was_watched && base->since && base->since < layer->bases->noted_at)
        base->since = layer->bases->noted_at;
    PROTO_SET(base, hid, folder->hides);
    folder->is_new = true;
}

void base_note_reading(const Layer *layer, Change *change) {
    Stockade__Base *base = change->base;
    if (base->unread == change->unreadable)
        return;
    if (change->unreadable && base->since > layer->bases->booted_at)
        base->since = layer->bases->booted_at;
    PROTO_SET(base, unread, change->unreadable);
    change->is_new = true;
}

// These return 1 for equal, 0, or -1 with errno.
static int same_target(int host, int staged) {
    char before[PATH_MAX], after[PATH_MAX];
    ssize_t length = readlinkat(host, "", before, sizeof before),
            other = readlinkat(staged, "", after, sizeof after);
    if (length < 0 || other < 0)
        return -1;
    return length == other && memcmp(before, after, (size_t)length) == 0;
}

// Where the next data at or after `at` starts; `size` if there is only a hole.
static off_t next_data(int file, off_t at, off_t size) {
    off_t found = lseek(file, at, SEEK_DATA);
    return found < 0 && errno == ENXIO ? size : found;
}

// Skips the holes that both files have, since a jail can make a sparse file of any length for free.
static int same_bytes(int host, int staged, off_t size) {
    AUTO_FREE char *before = xrealloc(NULL, 2 * (size_t)CHUNK);
    char *after = before + CHUNK;
    for (off_t at = 0; at < size;) {
        ssize_t length = pread(host, before, CHUNK, at), other = pread(staged, after, CHUNK, at);
        if (length < 0 || other < 0)
            return -1;
        if (!length || length != other || memcmp(before, after, (size_t)length) != 0)
            return 0;
        if ((at += length) >= size)
            break;
        off_t in_host = next_data(host, at, size), in_staged = next_data(staged, at, size);
        if (in_host < 0 || in_staged < 0)
            return -1;
        at = in_host < in_staged ? in_host : in_staged;
    }
    return 1;
}

static bool same_kind(mode_t left, mode_t right) {
    return (left & (S_IFMT | ACCESSPERMS)) == (right & (S_IFMT | ACCESSPERMS));
}

int change_is_equal(const Layer *layer, const Change *change) {
    mode_t mode = change->staged.mode;
    if (!same_kind(change->host.mode, mode))
        return S_ISDIR(mode) && S_ISDIR(change->host.mode) && !change->base->stale &&
               same_kind(change->base->host_mode, mode); // the host changed the mode
    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return 1;
    if (change->host.size != change->staged.size)
        return 0;
    int flags = S_ISLNK(mode) ? O_PATH | O_NOFOLLOW : O_RDONLY;
    AUTO_CLOSE int host = stage_open(layer->host, change->path, flags);
    AUTO_CLOSE int staged = host < 0 ? -1 : stage_open(layer->upper, change->path, flags);
    if (staged < 0) // the file is changing right now, or this user cannot read it
        return error_is_answer(errno) ? 0 : -1;
    return S_ISLNK(mode) ? same_target(host, staged)
                         : same_bytes(host, staged, (off_t)change->host.size);
}

bool node_is_as_based(const Node *host, const Stockade__Base *base) {
    return (host->mode == base->host_mode && host->ctime == base->host_ctime) ||
           only_lost_link(host, base);
}

bool change_host_changed(const Change *change) {
    const Stockade__Base *base = change->base;
    mode_t mode = change->host.mode;
    // A missing file is no conflict where a file replaces a folder or the reverse: an interrupted
    // apply may have removed the old one.
    if (!mode)
        return base->host_mode && S_ISDIR(base->host_mode) == S_ISDIR(change->staged.mode);
    if (S_ISDIR(mode))
        return base->stale || !same_kind(base->host_mode, mode);
    return base->stale || !node_is_as_based(&change->host, base);
}

bool change_is_outlived_folder(const Change *change) {
    return S_ISDIR(change->staged.mode) && !S_ISDIR(change->host.mode) && !change->unreadable &&
           !change->base->stale && same_kind(change->base->host_mode, change->staged.mode);
}

// Whether the jail has deleted the path, but the host's file there is not the one that it deleted.
static bool never_had(const Layer *layer, const Change *change) {
    const Stockade__Base *base = change->base;
    if (change->staged.mode)
        return false;
    if (!base->host_mode || S_ISDIR(base->host_mode) != S_ISDIR(change->host.mode))
        return true;
    for (const Change *folder = change->parent; folder; folder = folder->parent)
        if (S_ISDIR(folder->base->host_mode) && is_swapped(folder))
            return true;
    // A whiteout does not prove that the jail saw a file which the host created while it ran: the
    // jail may have created and removed its own. In a folder that it deleted whole, there is not
    // even a whiteout.
    return base->stale && (layer->bases->damaged || change->host.btime > base->since ||
                           (change->parent && change->parent->hides));
}

int change_compare(const Layer *layer, Change *change) {
    const Stockade__Base *base = change->base;
    // Not a change: the path was settled, and the jail has not touched it since.
    if (base->settled && base->staged_ctime == change->staged.ctime &&
        (base->left || base->host_ctime != change->host.ctime))
        return 0;
    int same = change_is_equal(layer, change);
    change->differs = same == 0;
    change->conflict = change->differs && change_host_changed(change);
    change->never_had = change->conflict && never_had(layer, change);
    return same < 0 ? -1 : 0;
}
