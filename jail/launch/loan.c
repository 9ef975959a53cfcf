#include "jail/launch/loan.h"

#include "jail/base/fd.h"
#include "jail/base/janitor.h"
#include "jail/base/packet.h"
#include "jail/launch/owners.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/xattr.h>
#include <unistd.h>

// The extended attribute that marks a folder as once lent. Only root can set or read trusted.*.
#define MARK "trusted.stockade.lent"
enum { LOCK_TRIES = 500, LOCK_PAUSE_US = 10000 };

// The byte-range lock that a running loan holds on its folder. It identifies the loan on file
// systems that cannot store the MARK attribute.
static struct flock sign(short type) {
    return (struct flock){.l_type = type, .l_start = HOST_ID_FOR_ROOT, .l_len = 1};
}

// Chowns the folder back to root, unless another jail still uses it. Best effort: files that we
// fail to chown are retried when the next jail on this folder exits.
static void give_back(int folder, gid_t group) {
    flock(folder, LOCK_UN);
    if (flock(folder, LOCK_EX | LOCK_NB) == 0)
        owners_change(folder, HOST_ID_FOR_ROOT, 0, group);
}

typedef struct {
    int mailbox; // socket that delivers the folder's descriptor, then a pidfd of init
    gid_t group;
} Will;

static int post(int mailbox, int fd) {
    return packet_send(mailbox, NULL, 0, &(Fds){.items = {fd}, .count = 1});
}

static int collect(int mailbox) {
    AUTO_BUFFER Buffer body = {0};
    Fds fds;
    return packet_receive(mailbox, &body, &fds) > 0 && fds.count ? fds.items[0] : -1;
}

// Runs in the janitor when the launcher was killed. The jail outlives its launcher briefly, so wait
// for init, the last of its processes to exit. If no pidfd was sent, the jail never ran a command
// and there is nothing to wait for.
static void give_back_after_kill(const void *what) {
    const Will *will = what;
    AUTO_CLOSE int folder = collect(will->mailbox);
    AUTO_CLOSE int init = collect(will->mailbox);
    if (init >= 0)
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = init, .events = POLLIN}, 1, -1));
    if (folder >= 0)
        give_back(folder, will->group);
}

static int start_janitor(Loan *loan) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return -1;
    loan->mailbox = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    loan->janitor = janitor_start(give_back_after_kill, &(Will){theirs, loan->group}, theirs);
    return loan->janitor < 0 ? -1 : post(loan->mailbox, loan->folder);
}

static bool may_lend(const Identity *ids, const PlanMount *mount) {
    return ids->host_uid == HOST_ID_FOR_ROOT && mount->writable && !mount->staged &&
           !mount->is_file && !mount->stored;
}

static int open_folder(const PlanMount *mount) {
    return fd_open_resolved(AT_FDCWD, mount->src, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

static bool is_marked(int folder) {
    struct flock lock = sign(F_WRLCK);
    return fgetxattr(folder, MARK, NULL, 0) >= 0 ||
           (fcntl(folder, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK &&
            lock.l_start == HOST_ID_FOR_ROOT);
}

bool loan_is_running(const Identity *ids, const PlanMount *mount) {
    if (!may_lend(ids, mount) || mount->owner_uid != HOST_ID_FOR_ROOT)
        return false;
    AUTO_CLOSE int folder = open_folder(mount);
    return folder >= 0 && is_marked(folder);
}

static bool is_empty(int folder) {
    AUTO_CLOSEDIR DIR *listing = dir_open(folder, ".");
    return listing && !dir_next(listing) && !errno;
}

// Chowns the folder to the jail's host id if no other jail is using it, and otherwise joins the
// running loan. On success the caller holds a shared lock on the folder.
static int lend_or_join(int folder) {
    for (int tries = 0; tries < LOCK_TRIES; tries++, usleep(LOCK_PAUSE_US)) {
        struct stat status;
        bool alone = flock(folder, LOCK_EX | LOCK_NB) == 0;
        if (alone && (owners_change(folder, 0, HOST_ID_FOR_ROOT, (gid_t)-1) < 0 ||
                      fstat(folder, &status) < 0))
            return -1;
        // Some file systems, such as CIFS, accept chown and change nothing. Go on without ownership
        // there: the file modes decide what the jail can do.
        bool ignored = alone && status.st_uid != HOST_ID_FOR_ROOT;
        if (TEMP_FAILURE_RETRY(flock(folder, LOCK_SH)) < 0 || fstat(folder, &status) < 0)
            return -1;
        if (ignored || status.st_uid == HOST_ID_FOR_ROOT)
            return 0;
        // Still root's: a loan has just ended, or another program holds a lock.
        flock(folder, LOCK_UN);
    }
    errno = EBUSY;
    return -1;
}

int loan_begin(const Identity *ids, const PlanMount *mount, Loan *loan, Error *err) {
    if (!may_lend(ids, mount))
        return 0;
    AUTO_CLOSE int folder = open_folder(mount);
    if (folder < 0)
        return fail_errno(err, "cannot open %s", mount->src);
    // Check for emptiness first. Another jail sets the mark before it writes, so if we see its
    // files we are sure to see its mark too.
    if (!is_empty(folder) && !is_marked(folder))
        return 0;
    struct flock lock = sign(F_RDLCK);
    (void)fcntl(folder, F_OFD_SETLK, &lock);
    // If this fails, a later loan is refused unless the folder is empty.
    (void)fsetxattr(folder, MARK, "", 0, 0);
    // The group to restore at the end. A jail that is using the folder may have changed it to the
    // jail's own group; use root's then.
    gid_t group = mount->owner_gid == HOST_ID_FOR_ROOT ? 0 : mount->owner_gid;
    *loan = (Loan){.folder = fd_take(&folder), .mailbox = -1, .group = group};
    // Start the janitor before taking the lock. Once we hold the lock, other jails rely on us to
    // end the loan, even if we are killed.
    if (start_janitor(loan) == 0 && lend_or_join(loan->folder) == 0)
        return 1;
    error_set_errno(err, "cannot lend %s to the jail", mount->src);
    if (err->code == EBUSY)
        error_suffix(err, "another program holds a lock on it");
    loan_end(loan);
    return -1;
}

int loan_outlast(const Loan *loan, int init, Error *err) {
    return post(loan->mailbox, init) < 0
               ? fail_errno(err, "cannot tell a lent folder's janitor of the jail")
               : 0;
}

void loan_end(Loan *loan) {
    give_back(loan->folder, loan->group);
    janitor_dismiss(&loan->janitor);
    fd_close(&loan->mailbox);
    fd_close(&loan->folder);
}
