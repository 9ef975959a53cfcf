#include "jail/run/memory_guard.h"

#include "jail/config/units.h"
#include "jail/kernel/cgroup.h"
#include "jail/run/memory_blame.h"
#include "jail/run/memory_stored.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_LOOK_MS = 5, MOST_FAILED_LOOKS = 3 };

static void notify(const MemoryGuard *guard, const char *text) {
    Stockade__Event event = STOCKADE__EVENT__INIT;
    event.notice = (char *)text;
    (void)!control_send(guard->jobs->control, &event.base, NULL);
}

// With more in use, there is no room for a command.
static uint64_t crowded_at(const MemoryGuard *guard) {
    const uint64_t enough = 16 << 20;
    return guard->limit - (guard->limit / 4 < enough ? guard->limit / 4 : enough);
}

static uint64_t stored_now(const MemoryGuard *guard) {
    return stored_bytes(guard->jobs->plan, &(Error){0});
}

static void update_accounts(MemoryGuard *guard, Job *ending) {
    // With a cgroup nothing watches the files grow, so they are charged to nobody.
    blame_update(guard->jobs, &guard->meter,
                 guard->events < 0 ? guard->stored_charged : guard->meter.stored, ending);
    guard->stored_charged = guard->meter.stored;
}

// Measures, and returns the job that is to blame if the jail is above its limit. `ending` is as for
// blame_update().
static Job *look(MemoryGuard *guard, Job *ending) {
    meter_update(&guard->meter);
    bool exceeds = meter_confirms_excess(&guard->meter);
    update_accounts(guard, ending);
    return exceeds ? blame_choose(guard->jobs, &guard->meter, ending) : NULL;
}

// Whether files in memory are the trouble once `leaving` is gone: either they hold more than any
// job and leave no room, or those that it wrote would get another job killed.
static bool files_crowd(MemoryGuard *guard, const Job *leaving) {
    meter_weigh_all(&guard->meter);
    update_accounts(guard, NULL);
    uint64_t all = 0, most = 0;
    for (const Job *job = guard->jobs->newest; job; job = job->next) {
        uint64_t held = job == leaving || job->state == JOB_DYING ? 0 : job->memory.held;
        all += held;
        most = held > most ? held : most;
    }
    all += guard->meter.stored;
    return (all > crowded_at(guard) && guard->meter.stored > most) ||
           (all > guard->limit && less(all, leaving->memory.stored) <= guard->limit);
}

// Files in memory outlive the command that was killed for them, and would get every later command
// killed too. Returns what was done about that, or NULL.
static const char *make_room(MemoryGuard *guard, const Job *job) {
    const Plan *plan = guard->jobs->plan;
    if (!plan->config->store || !files_crowd(guard, job))
        return NULL;
    uint64_t before = stored_now(guard);
    stored_remove(plan, &job->began);
    uint64_t after = guard->stored_charged = stored_now(guard);
    blame_files_removed(guard->jobs, job, after);
    // The other jobs have lived with the older files, so those go only if they alone leave no room.
    if (after <= crowded_at(guard) && after >= before)
        return NULL;
    if (after <= crowded_at(guard))
        return "files in memory filled the limit, so those written to /tmp, /dev/shm and other "
               "tmpfs since the command started were removed";
    stored_remove(plan, NULL);
    return "files in memory filled the limit, so /tmp, /dev/shm and other tmpfs were emptied";
}

// A job can write files and end between two looks of the watchdog. This charges them to it while it
// is still there, and returns whether they have taken the jail above its limit.
static bool leaves_too_much(MemoryGuard *guard, Job *job) {
    enum { NEGLIGIBLE_BYTES = 256 << 10 };
    uint64_t stored = stored_now(guard);
    if (!job->had_company)
        return stored > guard->limit;
    if (stored <= guard->limit && stored < guard->stored_charged + NEGLIGIBLE_BYTES)
        return false;
    return look(guard, job) == job;
}

static bool died_of_memory(MemoryGuard *guard, Job *job, const Stockade__Ended *ended) {
    if (guard->events < 0)
        return leaves_too_much(guard, job);
    // The kernel does not say whom it killed. Among many jobs, it is one that ends as if killed.
    return cgroup_memory_kills(guard->events) > job->memory_kills &&
           (!job->had_company || ended->exit_code == EXIT_SIGNAL_BASE + SIGKILL ||
            files_crowd(guard, job));
}

static void review(void *owner, Job *job, Stockade__Ended *ended, Arena *arena) {
    MemoryGuard *guard = owner;
    if (!guard->limit || ended->reason == STOCKADE__REASON__REASON_SETUP_FAILED)
        return;
    const char *warning = NULL;
    if (job->verdict == STOCKADE__REASON__REASON_MEMORY ||
        (!job->verdict && died_of_memory(guard, job, ended))) {
        control_out_of_memory(arena, ended, guard->limit);
        if (guard->blindness)
            ended->error = arena_printf(
                arena, "the command was killed, because the jail's memory cannot be measured: %s",
                strerror(guard->blindness));
        job_kill(job, STOCKADE__REASON__REASON_MEMORY);
        warning = make_room(guard, job);
        job->memory.is_settled = true;
    } else if (guard->events >= 0 && cgroup_memory_kills(guard->events) > job->memory_kills) {
        warning = "a process in the jail was killed for memory while the command ran";
    }
    if (warning)
        control_add_warning(arena, ended, warning);
}

// No result tells of a job whose command has already ended, so the log does.
static void make_room_and_log(MemoryGuard *guard, Job *job) {
    const char *done = make_room(guard, job);
    if (done)
        notify(guard, done);
}

static void kill_for_memory(MemoryGuard *guard, Job *victim) {
    bool in_background = victim->end_reported && victim->state != JOB_DYING;
    job_kill(victim, STOCKADE__REASON__REASON_MEMORY);
    if (!in_background)
        return;
    notify(guard, "background processes were killed, because the jail ran out of memory");
    make_room_and_log(guard, victim);
}

// Processes that outlived their command may have written files up to their end.
static void review_remains(void *owner, Job *job) {
    MemoryGuard *guard = owner;
    if (!guard->limit || job->memory.is_settled)
        return;
    if (job->verdict == STOCKADE__REASON__REASON_MEMORY ||
        (guard->events < 0 && leaves_too_much(guard, job)))
        make_room_and_log(guard, job);
}

// A limit that cannot be measured is not held, so nothing may go on running.
static void kill_if_blind(MemoryGuard *guard, const Error *doubt) {
    guard->failed_looks = doubt->code ? guard->failed_looks + 1 : 0;
    if (guard->failed_looks < MOST_FAILED_LOOKS)
        return;
    guard->blindness = doubt->code;
    for (Job *job = guard->jobs->newest; job; job = job->next) {
        if (job->end_reported && job->state != JOB_DYING)
            notify(guard, "background processes were killed, because memory cannot be measured");
        job_kill(job, STOCKADE__REASON__REASON_MEMORY);
    }
}

static void on_tick(void *owner, short revents) {
    (void)revents;
    MemoryGuard *guard = owner;
    if (!guard->jobs->newest) // an empty jail needs no watching
        return;
    Job *victim = look(guard, NULL);
    if (victim) {
        guard->blindness = 0;
        kill_for_memory(guard, victim);
    }
    kill_if_blind(guard, &guard->meter.doubt);
    guard->watch.deadline = clock_ms() + meter_pause_ms(&guard->meter);
}

// The kernel kills one process; where only one job can have held it, that ends as a whole.
static void on_cgroup_event(void *owner, short revents) {
    (void)revents;
    MemoryGuard *guard = owner;
    uint64_t kills = cgroup_memory_kills(guard->events);
    Job *job = guard->jobs->newest;
    if (kills > guard->kills_logged && guard->jobs->plan->config->store)
        notify(guard, "the kernel killed a process, because the jail ran out of memory");
    guard->kills_logged = kills;
    if (job && !job->had_company && kills > job->memory_kills)
        kill_for_memory(guard, job);
}

int memory_guard_open(MemoryGuard *guard, Jobs *jobs, int events, int oom_score, Error *err) {
    *guard = (MemoryGuard){.jobs = jobs,
                           .limit = jobs->plan->config->memory,
                           .events = events,
                           .oom_score = oom_score,
                           .meter.plan = jobs->plan};
    jobs->review = review;
    jobs->review_remains = review_remains;
    jobs->owner = guard;
    guard->watch =
        (Watch){.fd = events, .ready = events < 0 ? on_tick : on_cgroup_event, .owner = guard};
    guard->watch.events = events >= 0 ? POLLPRI : 0;
    loop_add(jobs->loop, &guard->watch);
    if (oom_score >= 0 && pread(oom_score, guard->own_score, sizeof guard->own_score - 1, 0) < 0)
        return fail_errno(err, "cannot read oom_score_adj");
    if (guard->limit && events < 0 && jobs->plan->config->proc == PROC_NONE)
        return fail(
            err, ENOTSUP,
            "the memory limit cannot be held: without a cgroup, it needs /proc in the jail");
    if (guard->limit && events < 0 && access("/proc/self/smaps_rollup", F_OK) < 0)
        return fail_errno(
            err, "the memory limit cannot be held: there is no cgroup, and this kernel does not "
                 "report the memory of processes");
    return 0;
}

void memory_guard_start_job(MemoryGuard *guard, const Stockade__Request *request, Fds *fds) {
    uint64_t kills = guard->events < 0 ? 0 : cgroup_memory_kills(guard->events);
    // Files that are already there are not this job's.
    if (guard->limit && guard->events < 0 && guard->jobs->plan->config->store &&
        !guard->jobs->newest)
        guard->stored_charged = stored_now(guard);
    // The job inherits the higher score, so that the kernel takes any of it before init.
    if (guard->oom_score >= 0)
        (void)!pwrite(guard->oom_score, "1000", 4, 0);
    Job *job = jobs_start(guard->jobs, request, fds);
    if (guard->oom_score >= 0)
        (void)!pwrite(guard->oom_score, guard->own_score, sizeof guard->own_score, 0);
    if (job)
        job->memory_kills = kills;
    if (guard->limit && guard->events < 0 && !guard->watch.deadline)
        guard->watch.deadline = clock_ms() + FIRST_LOOK_MS;
}
