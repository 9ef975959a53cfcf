#include "jail/wire/disk_question.h"

#include "jail/base/fd.h"
#include "jail/base/packet.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

int disk_line_open(int meter) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    AUTO_CLOSE int own = ends[0];
    CLEANUP(fds_close) Fds other = {.items = {ends[1]}, .count = 1};
    return packet_send(meter, "+", 1, &other) < 0 ? -1 : fd_take(&own);
}

DiskAnswer disk_line_ask(int line, DiskQuestion question) {
    DiskAnswer answer;
    if (TEMP_FAILURE_RETRY(send(line, &question, sizeof question, MSG_NOSIGNAL)) < 0 ||
        fd_read(line, &answer, sizeof answer) != sizeof answer)
        return (DiskAnswer){.error = EPIPE, .is_full = true};
    return answer;
}
