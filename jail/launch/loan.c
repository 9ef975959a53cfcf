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

// Only root can set or see it.
#define MARK "trusted.stockade.lent"
enum { LOCK_TRIES = 500, LOCK_PAUSE_US = 10000 };

// Not every file system takes the mark, so a running loan also locks this byte of its folder.
static struct flock sign(short type) {
    return (struct flock){.l_type = type, .l_start = HOST_ID_FOR_ROOT, .l_len = 1};
}

// What is not given back now is when the next loan ends.
static void give_back(int folder, gid_t group) {
    flock(folder, LOCK_UN);
    if (flock(folder, LOCK_EX | LOCK_NB) == 0)
        owners_change(folder, HOST_ID_FOR_ROOT, 0, group);
}

typedef struct {
    int mailbox; // holds the folder, and then a pidfd of the jail's init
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

// The jail dies after its launcher, and its init last. One whose init was not posted ran nothing.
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

static bool may_lend(const PlanIds *ids, const PlanMount *mount) {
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

bool loan_is_running(const PlanIds *ids, const PlanMount *mount) {
    if (!may_lend(ids, mount) || mount->owner_uid != HOST_ID_FOR_ROOT)
        return false;
    AUTO_CLOSE int folder = open_folder(mount);
    return folder >= 0 && is_marked(folder);
}

static bool is_empty(int folder) {
    AUTO_CLOSEDIR DIR *listing = dir_open(folder, ".");
    return listing && !dir_next(listing) && !errno;
}

// Returns with a shared lock on a folder that is lent. Only a jail that is alone changes owners.
static int lend_or_join(int folder) {
    for (int tries = 0; tries < LOCK_TRIES; tries++, usleep(LOCK_PAUSE_US)) {
        struct stat status;
        bool alone = flock(folder, LOCK_EX | LOCK_NB) == 0;
        if (alone && (owners_change(folder, 0, HOST_ID_FOR_ROOT, (gid_t)-1) < 0 ||
                      fstat(folder, &status) < 0))
            return -1;
        // Some file systems, such as CIFS, accept chown and change nothing. Their modes decide.
        bool ignored = alone && status.st_uid != HOST_ID_FOR_ROOT;
        if (TEMP_FAILURE_RETRY(flock(folder, LOCK_SH)) < 0 || fstat(folder, &status) < 0)
            return -1;
        if (ignored || status.st_uid == HOST_ID_FOR_ROOT)
            return 0;
        flock(folder, LOCK_UN); // it was given back just now, or another program has locked it
    }
    errno = EBUSY;
    return -1;
}

int loan_begin(const PlanIds *ids, const PlanMount *mount, Loan *loan, Error *err) {
    if (!may_lend(ids, mount))
        return 0;
    AUTO_CLOSE int folder = open_folder(mount);
    if (folder < 0)
        return fail_errno(err, "cannot open %s", mount->src);
    // In this order, because another jail marks it before it writes there.
    if (!is_empty(folder) && !is_marked(folder))
        return 0;
    struct flock lock = sign(F_RDLCK);
    (void)fcntl(folder, F_OFD_SETLK, &lock);
    (void)fsetxattr(folder, MARK, "", 0, 0); // without it, the next loan finds it not empty
    // A jail that has the folder can give it its own group.
    gid_t group = mount->owner_gid == HOST_ID_FOR_ROOT ? 0 : mount->owner_gid;
    *loan = (Loan){.folder = fd_take(&folder), .mailbox = -1, .group = group};
    // The janitor comes before the lock, which makes other jails leave the giving back to this one.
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
