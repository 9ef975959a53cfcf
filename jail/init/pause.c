#include "jail/init/pause.h"

#include "jail/base/loop.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { IN_ORDER_MS = 500, PASS_PAUSE_US = 500, DEEPEST = 64 };

// Stopped, stopped by a tracer, or dead.
static bool is_still(const Process *process) {
    return strchr("TtZX", process->state);
}

// Stops each process whose parent is stopped. Returns whether all were stopped already.
static bool stop_next_generation(void) {
    AUTO_ARENA Arena arena = {0};
    Processes all = processes_scan(&arena, &(Error){0});
    bool all_still = true;
    for (size_t i = 0; i < all.count; i++) {
        const Process *process = &all.items[i], *parent = processes_find(&all, process->parent);
        all_still &= is_still(process);
        if (!is_still(process) && (!parent || is_still(parent)))
            kill(process->pid, SIGSTOP);
    }
    return all_still;
}

void pause_stop_processes(StoppedJail *jail) {
    if (jail->is_stopped)
        return;
    jail->is_stopped = true;
    jail->before = processes_scan(&jail->arena, &(Error){0});
    uint64_t deadline = clock_ms() + IN_ORDER_MS;
    while (!stop_next_generation() && clock_ms() < deadline)
        usleep(PASS_PAUSE_US);
    // A scan can miss a process that is being forked; kill(-1) cannot.
    kill(-1, SIGSTOP);
}

static int depth_of(const Processes *all, const Process *process) {
    int depth = 0;
    while (depth < DEEPEST && (process = processes_find(all, process->parent)))
        depth++;
    return depth;
}

// A process that was stopped before the pause stays stopped, except for init's own children: those
// are keepers, which must always run.
static bool stays_stopped(const StoppedJail *jail, const Process *process) {
    const Process *before = processes_find(&jail->before, process->pid);
    return before && before->state == 'T' && process->parent != 1;
}

void pause_continue_processes(StoppedJail *jail) {
    if (!jail->is_stopped)
        return;
    Error first_error = {0};
    Processes all = processes_scan(&jail->arena, &first_error);
    int *depths = arena_alloc(&jail->arena, (all.count + 1) * sizeof *depths);
    for (size_t i = 0; i < all.count; i++)
        depths[i] = depth_of(&all, &all.items[i]);
    for (int depth = DEEPEST; depth >= 0; depth--)
        for (size_t i = 0; i < all.count; i++)
            if (depths[i] == depth && !stays_stopped(jail, &all.items[i]))
                kill(all.items[i].pid, SIGCONT);
    // The scan may have missed some, and to continue too many is the lesser harm.
    if (first_error.code)
        kill(-1, SIGCONT);
    arena_free(&jail->arena);
    *jail = (StoppedJail){0};
}
