#include "jail/base/signals.h"

#include <signal.h>
#include <stdint.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

static sigset_t set_of(const int *signals) {
    sigset_t set;
    sigemptyset(&set);
    for (; *signals; signals++)
        sigaddset(&set, *signals);
    return set;
}

void signals_block(const int *signals) {
    sigset_t set = set_of(signals);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

int signals_open(const int *signals, Error *err) {
    sigset_t set = set_of(signals);
    int fd = sigprocmask(SIG_BLOCK, &set, NULL) < 0
                 ? -1
                 : signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? fail_errno(err, "cannot watch for signals") : fd;
}

int signals_next(int fd) {
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

// Raw calls, because libc hides the two signals that it uses for threads.
int signals_reset_and_block(Error *err) {
    const uint64_t all = UINT64_MAX, default_action[4] = {0};
    if (syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof all) < 0)
        return fail_errno(err, "cannot block signals");
    for (int signal = 1; signal < NSIG; signal++)
        if (signal != SIGKILL && signal != SIGSTOP &&
            syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof all) < 0)
            return fail_errno(err, "cannot reset signal %d", signal);
    return 0;
}
