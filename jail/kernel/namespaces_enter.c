// Entering namespaces to work on a jail's files from outside.
#include "jail/kernel/namespaces.h"

#include "jail/kernel/id_maps.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

void namespaces_override_own_modes(void) {
    Error ignored; // on failure, reading an unreadable file reports its own error later
    Identity same = {
        .uid = geteuid(), .host_uid = geteuid(), .gid = getegid(), .host_gid = getegid()};
    if (same.uid != 0 && unshare(CLONE_NEWUSER) == 0)
        (void)!id_maps_write(&same, 0, &ignored);
}

// Root stays in its own user namespace, so that it can read the host's files. But the jail's file
// systems let only ids that are mapped in the jail create files, so switch the fsuid and fsgid and
// keep the capabilities.
static int write_as_jail(const Identity *ids) {
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return -1;
    setfsgid(ids->host_gid);
    setfsuid(ids->host_uid);
    return 0;
}

int namespaces_open_own(Fds *namespaces, Error *err) {
    *namespaces = (Fds){{open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC),
                         open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC)},
                        2};
    if (namespaces->items[0] < 0 || namespaces->items[1] < 0)
        return fail_errno(err, "cannot open the jail's namespaces");
    return 0;
}

// The caller does not join the pid namespace, so the jail's processes cannot see it.
int namespaces_enter(const Fds *namespaces, const Identity *ids, Error *err) {
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check(); // check now: at exit it would hang, because /proc/self is gone by then
#endif
    errno = EBADF;
    if (namespaces->count != 2 ||
        (!identity_leaves_root(ids) && setns(namespaces->items[0], CLONE_NEWUSER) < 0) ||
        setns(namespaces->items[1], CLONE_NEWNS) < 0 ||
        (identity_leaves_root(ids) && write_as_jail(ids) < 0))
        return fail_errno(err, "cannot enter the jail's file system");
    return 0;
}
