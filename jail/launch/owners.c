#include "jail/launch/owners.h"

#include "jail/base/fd.h"
#include "jail/plan/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    uint64_t inode, device, names_seen;
} Linked;

typedef struct {
    uid_t from, to;
    gid_t group; // replaces the jail's group
    uint64_t mount;
    Arena arena;
    void *linked; // a tsearch() tree of Linked
    int error;    // the first errno
} Handover;

// One folder on the path from the top to the current folder.
typedef struct Level {
    struct Level *above;
    uint64_t inode;
    Strings folders; // subfolders that are still to be visited
} Level;

static int examine(int entry, struct statx *status) {
    return statx(entry, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_MNT_ID, status);
}

static void note_failure(Handover *handover) {
    if (!handover->error && errno != ENOENT)
        handover->error = errno;
}

static int compare_linked(const void *left, const void *right) {
    return memcmp(left, right, offsetof(Linked, names_seen));
}

// Counts one hard link to a file, and returns true once all its links have been seen. That never
// happens if one of them is outside the folder.
static bool is_last_name(Handover *handover, const struct statx *status) {
    Linked *file = arena_alloc(&handover->arena, sizeof *file);
    *file = (Linked){.inode = status->stx_ino,
                     .device = (uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor};
    Linked **known = tsearch(file, &handover->linked, compare_linked);
    return known && ++(*known)->names_seen == status->stx_nlink;
}

// Whether to chown this file. Everything goes back to root, but the jail is never given a device, a
// set-id file, or a file with a hard link outside the folder.
static bool changes_hands(Handover *handover, const struct statx *status) {
    mode_t mode = status->stx_mode;
    if (status->stx_uid != handover->from)
        return false;
    if (handover->to == 0 || S_ISDIR(mode))
        return true;
    return !S_ISCHR(mode) && !S_ISBLK(mode) && !(mode & (S_ISUID | S_ISGID)) &&
           (status->stx_nlink == 1 || is_last_name(handover, status));
}

static void hand_over(Handover *handover, int entry, const struct statx *status) {
    gid_t group = status->stx_gid == HOST_ID_FOR_ROOT ? handover->group : (gid_t)-1;
    if (changes_hands(handover, status) &&
        fchownat(entry, "", handover->to, group, AT_EMPTY_PATH) < 0)
        note_failure(handover);
}

// Follows no symlink and enters no other mount.
static int open_entry(Handover *handover, int folder, const char *name, struct statx *status) {
    AUTO_CLOSE int entry = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (entry >= 0 && examine(entry, status) == 0)
        return status->stx_mnt_id == handover->mount ? fd_take(&entry) : -1;
    note_failure(handover);
    return -1;
}

static Level *hand_over_entries(Handover *handover, int folder, uint64_t inode, Level *above) {
    Level *level = arena_alloc(&handover->arena, sizeof *level);
    *level = (Level){.above = above, .inode = inode};
    AUTO_CLOSEDIR DIR *listing = dir_open(folder, ".");
    for (const struct dirent *name; listing && (name = dir_next(listing));) {
        struct statx status;
        AUTO_CLOSE int entry = open_entry(handover, folder, name->d_name, &status);
        if (entry < 0)
            continue;
        hand_over(handover, entry, &status);
        if (S_ISDIR(status.stx_mode))
            strings_add(&handover->arena, &level->folders, name->d_name);
    }
    note_failure(handover);
    return level;
}

// A jail can nest folders deeper than the descriptor limit, so the walk keeps only the current
// folder open and climbs back through "..".
static void hand_over_tree(Handover *handover, int top, uint64_t inode) {
    AUTO_CLOSE int current = -1;
    Level *level = hand_over_entries(handover, top, inode, NULL);
    while (level->folders.count || level->above) {
        struct statx status;
        bool down = level->folders.count;
        const char *name = down ? level->folders.items[--level->folders.count] : "..";
        AUTO_CLOSE int next = open_entry(handover, current < 0 ? top : current, name, &status);
        if (!down && (next < 0 || status.stx_ino != level->above->inode)) {
            errno = ESTALE; // the folder was moved during the walk, perhaps out of the tree
            note_failure(handover);
            return;
        }
        if (next < 0 || !S_ISDIR(status.stx_mode))
            continue;
        fd_close(&current);
        current = fd_take(&next);
        level = down ? hand_over_entries(handover, current, status.stx_ino, level) : level->above;
    }
}

static void keep_node(void *node) {
    (void)node;
}

// The top folder is chowned last when lending and first when giving back. So if the jail's id owns
// the top folder, the handover of its contents is complete.
int owners_change(int folder, uid_t from, uid_t to, gid_t group) {
    struct statx top;
    if (examine(folder, &top) < 0)
        return -1;
    Handover handover = {.from = from, .to = to, .group = group, .mount = top.stx_mnt_id};
    if (to == 0)
        hand_over(&handover, folder, &top);
    hand_over_tree(&handover, folder, top.stx_ino);
    if (to != 0 && !handover.error)
        hand_over(&handover, folder, &top);
    tdestroy(handover.linked, keep_node);
    arena_free(&handover.arena);
    errno = handover.error;
    return handover.error ? -1 : 0;
}
