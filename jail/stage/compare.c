#include "jail/stage/compare.h"

#include "jail/base/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK = 65536 };

// Whether the host has put another folder in this one's place since its Base was made.
static bool is_swapped(const Change *folder) {
    return S_ISDIR(folder->host.mode) && folder->base->host_inode != folder->host.inode;
}

// Moving a folder changes its ctime and its new parent's, and nothing in it. An entry that comes or
// goes changes the mtime too; that excuses a folder unless all in it is about to be deleted.
static bool may_have_moved_in(const Layer *layer, const Change *change, int64_t since) {
    const Node *host = &change->host;
    bool hidden = change->parent && change->parent->hides;
    Node above = change->parent ? change->parent->host : (Node){0};
    if (!S_ISDIR(host->mode) || (!change->parent && node_read(layer->host, "", false, &above) < 0))
        return false;
    since = hidden ? since : layer->bases->booted_at;
    return host->ctime > since && above.ctime > since && (hidden || host->ctime > host->mtime);
}

// The path was not in the layer at the last note, so the jail started from the host's file as it
// was then, provided that it is still the same file: overlayfs goes on showing one that the host
// has replaced. Of any other file, only what it was at boot is sure. 0: nothing is.
static int64_t seen_until(const Layer *layer, const Change *change) {
    const Change *parent = change->parent;
    if (parent && (!parent->base->since || is_swapped(parent)))
        return 0;
    if (parent && (parent->hides || !S_ISDIR(parent->base->host_mode)))
        return parent->base->since;
    int64_t booted_at = layer->bases->booted_at;
    // A ctime in whole seconds does not tell an edit before that note from one after it.
    bool same_file =
        change->host.btime && change->host.btime <= booted_at && change->host.ctime % SECOND;
    return same_file || !change->host.mode ? layer->noted_at : booted_at;
}

Stockade__Base *base_for(const Layer *layer, const Change *change) {
    Stockade__Base *base = arena_alloc(layer->arena, sizeof *base);
    const Node *host = &change->host;
    stockade__base__init(base);
    base->path = (char *)change->path;
    PROTO_SET(base, host_mode, host->mode);
    PROTO_SET(base, host_ctime, host->ctime);
    PROTO_SET(base, host_inode, host->inode);
    int64_t since = seen_until(layer, change);
    PROTO_SET(base, since, may_have_moved_in(layer, change, since) ? 0 : since);
    // A folder's ctime moves with its entries, which are judged on their own.
    PROTO_SET(base, stale, (S_ISDIR(host->mode) ? host->btime : host->ctime) > since);
    return base;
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

static int same_bytes(int host, int staged) {
    AUTO_FREE char *before = xrealloc(NULL, 2 * (size_t)CHUNK);
    char *after = before + CHUNK;
    for (;;) {
        ssize_t length = fd_read(host, before, CHUNK), other = fd_read(staged, after, CHUNK);
        if (length < 0 || other < 0)
            return -1;
        if (length != other || memcmp(before, after, (size_t)length) != 0)
            return 0;
        if (!length)
            return 1;
    }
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
    if (staged < 0) // one side is changing right now
        return 0;
    return S_ISLNK(mode) ? same_target(host, staged) : same_bytes(host, staged);
}

static bool host_changed(const Change *change) {
    const Stockade__Base *base = change->base;
    mode_t mode = change->host.mode;
    // Where a file and a folder trade places, an apply that was cut short leaves neither.
    if (!mode)
        return base->host_mode && S_ISDIR(base->host_mode) == S_ISDIR(change->staged.mode);
    if (S_ISDIR(mode))
        return base->stale || !same_kind(base->host_mode, mode);
    return base->stale || base->host_mode != mode || base->host_ctime != change->host.ctime;
}

int change_compare(const Layer *layer, Change *change) {
    const Stockade__Base *base = change->base;
    // It was carried over, and since then only the host has moved on.
    if (base->settled && base->staged_ctime == change->staged.ctime &&
        base->host_ctime != change->host.ctime)
        return 0;
    int same = change_is_equal(layer, change);
    change->differs = same == 0;
    change->conflict = change->differs && host_changed(change);
    return same < 0 ? -1 : 0;
}
