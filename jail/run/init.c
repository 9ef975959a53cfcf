#include "jail/run/init.h"

#include "jail/base/fd.h"
#include "jail/base/loop.h"
#include "jail/run/command.h"
#include "jail/run/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

typedef struct {
    const Plan *plan;
    Watch control, children, timer;
    pid_t command; // 0 before it starts and after it ends
    int status;
    bool timed_out;
    bool done;
} Init;

static void on_timer(void *owner, short revents) {
    (void)revents;
    Init *init = owner;
    kill(-1, init->timed_out ? SIGKILL : SIGTERM);
    kill(-1, SIGCONT);
    init->timer.deadline = init->timed_out ? 0 : clock_ms() + GRACE_MS;
    init->timed_out = true;
}

static void on_request(void *owner, short revents) {
    (void)revents;
    Init *init = owner;
    AUTO_ARENA Arena arena = {0};
    Stockade__Request *request = NULL;
    Fds fds;
    if (control_receive_request(init->control.fd, &arena, &request, &fds) <= 0) {
        init->done = true;
    } else if (request->spawn) {
        init->timer.deadline =
            request->spawn->timeout_ms ? clock_ms() + request->spawn->timeout_ms : 0;
        init->command = command_start(init->plan, request, &fds, init->control.fd);
        init->done = init->command < 0;
    } else if (request->signal && init->command) {
        command_signal(init->command, request->signal);
    }
}

static void finish(Init *init) {
    Stockade__Ended ended = command_ended(init->status);
    if (init->timed_out) {
        PROTO_SET(&ended, reason, STOCKADE__REASON__REASON_TIMEOUT);
        PROTO_SET(&ended, exit_code, EXIT_TIMEOUT);
    }
    (void)!control_send_ended(init->control.fd, 0, &ended);
    init->done = true;
}

static void on_children(void *owner, short revents) {
    (void)revents;
    Init *init = owner;
    signals_next(init->children.fd);
    int status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        if (child != init->command)
            continue;
        if (WIFSTOPPED(status)) {
            Stockade__Event event = STOCKADE__EVENT__INIT;
            PROTO_SET(&event, stopped, true);
            (void)!control_send(init->control.fd, &event.base, NULL);
            continue;
        }
        init->command = 0;
        init->status = status;
        if (!init->timed_out) {
            init->timer.deadline = 0;
            kill(-1, SIGKILL);
        }
    }
    if (child < 0 && !init->command)
        finish(init);
}

int init_serve(const Plan *plan, int control, Error *err) {
    if (signals_reset_and_block(err) < 0)
        return -1;
    AUTO_CLOSE int children = signals_open((const int[]){SIGCHLD, 0}, err);
    Init init = {.plan = plan};
    init.control = (Watch){.fd = control, .events = POLLIN, .ready = on_request, .owner = &init};
    init.children = (Watch){.fd = children, .events = POLLIN, .ready = on_children, .owner = &init};
    init.timer = (Watch){.fd = -1, .ready = on_timer, .owner = &init};
    Loop loop = {0};
    loop_add(&loop, &init.control);
    loop_add(&loop, &init.children);
    loop_add(&loop, &init.timer);
    int status = children < 0 ? -1 : 0;
    while (status == 0 && !init.done)
        status = loop_turn(&loop, err);
    loop_free(&loop);
    return status;
}
