#include "jail/kernel/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "seccomp_programs.inc"

static int install(const struct sock_filter *steps, unsigned short count, Error *err) {
    struct sock_fprog program = {count, (struct sock_filter *)steps};
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) != 0)
        return fail_errno(err, "cannot install the seccomp filter");
    return 0;
}

int seccomp_apply(bool pinned, Error *err) {
    return pinned ? install(pinned_program, COUNT(pinned_program), err)
                  : install(jail_program, COUNT(jail_program), err);
}

int seccomp_apply_gateway(Error *err) {
    return install(gateway_program, COUNT(gateway_program), err);
}

int seccomp_apply_unpacker(Error *err) {
    return install(unpacker_program, COUNT(unpacker_program), err);
}
