#include "jail/wire/stdio_pipe.h"

#include "jail/base/fd.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// Opening /dev/stdout checks the pipe's mode, and a jail that root starts runs as another user.
int stdio_pipe_share(int end) {
    return geteuid() == 0 ? fchmod(end, 0666) : 0;
}

int stdio_pipe(int ends[2]) {
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    if (stdio_pipe_share(ends[0]) == 0)
        return 0;
    fd_close(&ends[0]);
    fd_close(&ends[1]);
    return -1;
}
