#include "jail/stage/compare.h"

#include "jail/base/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK = 65536 };

// The path was not in the layer at the last note, so the jail started from the host's file as it
// was then, provided that it is still the same file: overlayfs goes on showing one that the host
// has replaced. Of any other file, only what it was at boot is sure.
static int64_t seen_until(const Layer *layer, const Change *change) {
    if (change->parent && (change->parent->hides || !S_ISDIR(change->parent->base->host_mode)))
        return change->parent->base->since;
    int64_t booted_at = layer->bases->booted_at;
    bool same_file = change->host.btime && change->host.btime <= booted_at;
    return same_file || !change->host.mode ? layer->noted_at : booted_at;
}

Stockade__Base *base_for(const Layer *layer, const Change *change) {
    Stockade__Base *base = arena_alloc(layer->arena, sizeof *base);
    const Node *host = &change->host;
    stockade__base__init(base);
    base->path = (char *)change->path;
    PROTO_SET(base, host_mode, host->mode);
    PROTO_SET(base, host_ctime, host->ctime);
    PROTO_SET(base, since, seen_until(layer, change));
    // A folder's ctime moves with its entries, which are judged on their own.
    PROTO_SET(base, stale, (S_ISDIR(host->mode) ? host->btime : host->ctime) > base->since);
    return base;
}

// These return 1 for equal, 0, or -1 with errno.
static int same_target(int host, int staged) {
    char before[PATH_MAX], after[PATH_MAX];
    ssize_t length = readlinkat(host, "", before, sizeof before), other = readlinkat(staged, "", after, sizeof after);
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

static int same_node(const Layer *layer, const Change *change) {
    mode_t mode = change->staged.mode;
    if (!same_kind(change->host.mode, mode))
        return S_ISDIR(mode) && S_ISDIR(change->host.mode) && !change->base->stale && same_kind(change->base->host_mode, mode); // the host changed the mode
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
    if (base->settled && base->staged_ctime == change->staged.ctime && base->host_ctime != change->host.ctime)
        return 0;
    int same = same_node(layer, change);
    change->differs = same == 0;
    change->conflict = change->differs && host_changed(change);
    return same < 0 ? -1 : 0;
}
