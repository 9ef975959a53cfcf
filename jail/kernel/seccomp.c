#include "jail/kernel/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "seccomp_programs.inc"

int seccomp_apply(bool pinned, Error *err) {
    struct sock_fprog program = {COUNT(jail_program), (struct sock_filter *)jail_program};
    if (pinned)
        program = (struct sock_fprog){COUNT(pinned_program), (struct sock_filter *)pinned_program};
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) != 0)
        return fail_errno(err, "cannot install the seccomp filter");
    return 0;
}
