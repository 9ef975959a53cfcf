#include "jail/run/loan.h"

#include "jail/base/fd.h"
#include "jail/base/janitor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

// Only root can set or see it.
#define MARK "trusted.stockade.lent"
enum { MAX_DEPTH = 256, SETTLE_US = 100000 };

typedef struct {
    uid_t from, to;
    gid_t group; // for what has the jail's group
    dev_t device;
} Handover;

// By descriptor, since a jail may be swapping folders for symlinks meanwhile. Nothing with another
// name or a set-id bit is lent.
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int hand_over(const Handover *handover, int entry, int depth) {
    struct stat status;
    if (fstat(entry, &status) < 0)
        return -1;
    if (status.st_dev != handover->device)
        return 0;
    bool is_folder = S_ISDIR(status.st_mode);
    bool kept = handover->from == 0 && !is_folder &&
                (status.st_nlink > 1 || status.st_mode & (S_ISUID | S_ISGID));
    gid_t group = status.st_gid == HOST_ID_FOR_ROOT ? handover->group : (gid_t)-1;
    if (status.st_uid == handover->from && !kept &&
        fchownat(entry, "", handover->to, group, AT_EMPTY_PATH) < 0)
        return -1;
    AUTO_CLOSEDIR DIR *listing = is_folder && depth < MAX_DEPTH ? dir_open(entry, ".") : NULL;
    int result = 0;
    for (const struct dirent *name; listing && (name = dir_next(listing));) {
        AUTO_CLOSE int inner =
            openat(dirfd(listing), name->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (inner >= 0 && hand_over(handover, inner, depth + 1) < 0)
            result = -1;
    }
    return result;
}

static int change_owner(const Loan *loan, uid_t from, uid_t to, gid_t group) {
    struct stat status;
    if (fstat(loan->folder, &status) < 0)
        return -1;
    return hand_over(&(Handover){from, to, group, status.st_dev}, loan->folder, 0);
}

// What is not given back now is when the next loan ends.
static void give_back(const Loan *loan) {
    flock(loan->folder, LOCK_UN);
    if (flock(loan->folder, LOCK_EX | LOCK_NB) == 0)
        change_owner(loan, HOST_ID_FOR_ROOT, 0, loan->group);
}

static void give_back_after_kill(const void *loan) {
    usleep(SETTLE_US); // the jail dies a moment after its launcher
    give_back(loan);
}

static bool may_lend(const PlanIds *ids, const PlanMount *mount) {
    return ids->host_uid == HOST_ID_FOR_ROOT && mount->writable && !mount->staged &&
           !mount->is_file && !mount->stored;
}

bool loan_is_running(const PlanIds *ids, const PlanMount *mount) {
    return may_lend(ids, mount) && mount->owner_uid == HOST_ID_FOR_ROOT &&
           lgetxattr(mount->src, MARK, NULL, 0) >= 0;
}

static bool is_empty(int folder) {
    AUTO_CLOSEDIR DIR *listing = dir_open(folder, ".");
    return listing && !dir_next(listing) && !errno;
}

int loan_begin(const PlanIds *ids, const PlanMount *mount, Loan *loan, Error *err) {
    if (!may_lend(ids, mount))
        return 0;
    AUTO_CLOSE int folder =
        fd_open_resolved(AT_FDCWD, mount->src, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (folder < 0 || TEMP_FAILURE_RETRY(flock(folder, LOCK_SH)) < 0)
        return fail_errno(err, "cannot open %s", mount->src);
    if (fgetxattr(folder, MARK, NULL, 0) < 0 && !is_empty(folder))
        return 0;
    (void)fsetxattr(folder, MARK, "", 0, 0); // without it, the next launch finds it not empty
    *loan = (Loan){.folder = fd_take(&folder), .group = mount->owner_gid};
    loan->janitor = janitor_start(give_back_after_kill, loan, loan->folder);
    if (loan->janitor > 0 && change_owner(loan, 0, HOST_ID_FOR_ROOT, (gid_t)-1) == 0)
        return 1;
    error_set_errno(err, "cannot lend %s to the jail", mount->src);
    loan_end(loan);
    return -1;
}

void loan_end(Loan *loan) {
    give_back(loan);
    janitor_dismiss(&loan->janitor);
    fd_close(&loan->folder);
}
