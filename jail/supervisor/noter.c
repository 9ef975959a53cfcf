#include "jail/supervisor/noter.h"

#include "jail/base/fd.h"
#include "jail/base/title.h"
#include "jail/stage/bases.h"
#include "jail/stage/note.h"
#include "jail/supervisor/layers.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// The pause between two children, as a multiple of the last one's run time. BUSY_PAUSE applies if a
// command has made a note due, and BACKGROUND_PAUSE if only background processes may have written.
enum { BUSY_PAUSE = 9, BACKGROUND_PAUSE = 99, SHORTEST_BACKGROUND_PAUSE_MS = 2000 };
enum { LONGEST_COUNTED_MS = 500 };

// Returns whether every layer was noted.
static bool note_layers(const Plan *plan, bool quick) {
    bool noted = true;
    for (size_t i = 0; i < plan->mount_count; i++) {
        const PlanMount *mount = &plan->mounts[i];
        AUTO_ARENA Arena arena = {0};
        AUTO_LAYER Layer layer = LAYER_NONE;
        Error ignored;
        if (layer_is_reviewed(plan, mount))
            noted &= layer_open(&arena, mount->layer, mount->src, quick, &layer, &ignored) == 0 &&
                     layer_note(&layer, quick, &ignored) == 0;
    }
    return noted;
}

static void start_child(Noter *noter) {
    pid_t supervisor = getpid();
    noter->is_due = false;
    noter->child_sees_all = noter->jail_is_empty;
    noter->child_began_ms = clock_ms();
    noter->child = fork();
    if (noter->child == 0) {
        // It must not keep the jail's lock or a client's connection open.
        bool ready = fd_close_from(STDERR_FILENO + 1, NULL, 0) == 0 &&
                     prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == supervisor;
        title_replace("stockade-noter");
        _exit(!(ready && note_layers(noter->plan, false)));
    }
    if (noter->child > 0)
        noter->watch.fd = (int)syscall(SYS_pidfd_open, noter->child, 0);
    if (noter->watch.fd < 0)
        noter_close(noter);
}

static void schedule(Noter *noter) {
    if (noter->child)
        return;
    uint64_t pause = noter->child_took_ms * (noter->is_due ? BUSY_PAUSE : BACKGROUND_PAUSE);
    if (!noter->is_due && pause < SHORTEST_BACKGROUND_PAUSE_MS)
        pause = SHORTEST_BACKGROUND_PAUSE_MS;
    noter->watch.deadline =
        noter->is_due || !noter->jail_is_empty ? noter->child_ended_ms + pause + 1 : 0;
}

static void on_ready(void *owner, short revents) {
    Noter *noter = owner;
    if (revents) {
        int status = -1;
        TEMP_FAILURE_RETRY(waitpid(noter->child, &status, 0));
        fd_close(&noter->watch.fd);
        noter->child = 0;
        noter->child_ended_ms = clock_ms();
        noter->child_took_ms = noter->child_ended_ms - noter->child_began_ms;
        // Cap the time, because most of a long run may have been spent waiting for an apply's lock.
        if (noter->child_took_ms > LONGEST_COUNTED_MS)
            noter->child_took_ms = LONGEST_COUNTED_MS;
        noter->is_current |= status == 0 && noter->child_sees_all;
        schedule(noter);
    } else if (noter->is_due || !noter->has_callers) {
        // Take no periodic note during a command: it would record the host's edits since the
        // command began as seen by the jail.
        start_child(noter);
    }
}

static void note(Noter *noter) {
    if (!noter->plan)
        return;
    noter->is_due = noter->child || !note_layers(noter->plan, true);
    noter->is_current = !noter->is_due && noter->jail_is_empty;
    noter->watch.deadline = 0;
    if (noter->is_due)
        schedule(noter);
}

void noter_open(Noter *noter, const Plan *plan, Loop *loop) {
    for (size_t i = 0; !noter->plan && i < plan->mount_count; i++) {
        if (!layer_is_reviewed(plan, &plan->mounts[i]))
            continue;
        *noter = (Noter){.plan = plan, .jail_is_empty = true};
        noter->watch = (Watch){.fd = -1, .events = POLLIN, .ready = on_ready, .owner = noter};
        loop_add(loop, &noter->watch);
        note(noter);
    }
}

void noter_before_job(Noter *noter) {
    if (!noter->plan)
        return;
    for (size_t i = 0; noter->is_current && i < noter->plan->mount_count; i++)
        if (layer_is_reviewed(noter->plan, &noter->plan->mounts[i]))
            bases_renew_time(noter->plan->mounts[i].layer);
    if (!noter->is_current && !noter->child)
        (void)note_layers(noter->plan, true);
    noter->is_current = noter->jail_is_empty = noter->child_sees_all = false;
}

void noter_after_job(Noter *noter) {
    note(noter);
}

void noter_jail_emptied(Noter *noter) {
    noter->jail_is_empty = true;
    note(noter);
}

void noter_close(Noter *noter) {
    if (noter->child > 0) {
        kill(noter->child, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(noter->child, NULL, 0));
        fd_close(&noter->watch.fd);
    }
    noter->child = 0;
}
