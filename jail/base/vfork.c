#include "jail/base/vfork.h"

#include "jail/base/memory.h"

#include <errno.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_SIZE = 256 << 10 };

int vfork_run(int (*work)(void *argument), void *argument) {
    AUTO_FREE char *stack = xrealloc(NULL, STACK_SIZE);
    int status = 0;
    pid_t child = clone(work, stack + STACK_SIZE, CLONE_VM | CLONE_VFORK, argument);
    return child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) < 0 ? -1 : status;
}
