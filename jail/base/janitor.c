#include "jail/base/janitor.h"

#include "jail/base/fd.h"
#include "jail/base/memory.h"
#include "jail/base/title.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t janitor_start(void (*clean)(const void *what), const void *what, int keep) {
    AUTO_CLOSE int caller = (int)syscall(SYS_pidfd_open, getpid(), 0);
    pid_t janitor = caller < 0 ? -1 : fork();
    if (janitor > 0) // set by the parent, so that on return no signal to our group can reach it
        setpgid(janitor, janitor);
    if (janitor != 0)
        return janitor;
    secrets_erase();
    title_replace("stockade-janitor");
    if (chdir("/") == 0 && fd_close_from(0, (int[]){caller, keep}, 2) == 0 &&
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = caller, .events = POLLIN}, 1, -1)) > 0)
        clean(what);
    _exit(0);
}

void janitor_dismiss(pid_t *janitor) {
    if (*janitor > 0) {
        kill(*janitor, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(*janitor, NULL, 0));
    }
    *janitor = 0;
}
