#include "jail/client/start.h"

#include "jail/base/fd.h"
#include "jail/client/request.h"

#include <sys/syscall.h>
#include <unistd.h>

typedef struct {
    int fd;
    Error *err;
    bool is_lock;
    int command_exit_code;
} Outcome;

static void keep_outcome(void *owner, int fd, const Error *err) {
    Outcome *outcome = owner;
    outcome->fd = fd;
    if (fd < 0)
        *outcome->err = *err;
}

static Outcome open_and_wait(const Store *store, const OpenOptions *options, OpenGoal goal,
                             Error *err) {
    CLEANUP(loop_free) Loop loop = {0};
    Outcome outcome = {.fd = -1, .err = err};
    Opener opener = {&loop, store, options, goal, keep_outcome, .owner = &outcome};
    opener_start(&opener);
    while (opener.is_active)
        if (loop_turn(&loop, err) < 0)
            opener_cancel(&opener);
    outcome.is_lock = opener.gave_lock;
    outcome.command_exit_code = opener.command_exit_code;
    return outcome;
}

int named_start(const Store *store, const OpenOptions *options, pid_t owner, int *exit_code,
                Error *err) {
    AUTO_CLOSE int pidfd = owner ? (int)syscall(SYS_pidfd_open, owner, 0) : -1;
    if (owner && pidfd < 0)
        return fail_errno(err, "cannot watch process %d", owner);
    Outcome outcome = open_and_wait(store, options, OPEN_STARTED, err);
    if (outcome.command_exit_code)
        *exit_code = outcome.command_exit_code;
    if (outcome.fd < 0)
        return -1;
    fd_close(&outcome.fd);
    return owner ? named_ask(store, options, &EMPTY_REQUEST(OWN, own),
                             &(Fds){.items = {fd_take(&pidfd)}, .count = 1}, NULL, err)
                 : 0;
}

int named_claim(const Store *store, const OpenOptions *options, int *lock, Error *err) {
    Outcome outcome = open_and_wait(store, options, OPEN_TO_SUPERVISE, err);
    if (outcome.fd < 0)
        return -1;
    if (!outcome.is_lock)
        fd_close(&outcome.fd);
    *lock = outcome.fd;
    return 0;
}
