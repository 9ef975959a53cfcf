#include "jail/init/memory_guard.h"

#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/config/units.h"
#include "jail/init/memory_use.h"
#include "jail/kernel/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/shm.h>
#include <unistd.h>

// The watchdog looks again before the jail could have filled the room that is left.
enum { FILL_BYTES_PER_MS = 4 << 20, SOONEST_MS = 5, LATEST_MS = 250, MOST_FAILED_LOOKS = 3 };

// What the jobs that are not being killed hold.
typedef struct {
    Job *largest, *newest_running;
    uint64_t most, all;
} Tally;

static Tally tally_jobs(const MemoryGuard *guard, const MemoryUse *use, const Job *except) {
    Tally tally = {0};
    for (Job *job = guard->jobs->newest; job; job = job->next) {
        if (job == except || job->state == JOB_DYING)
            continue;
        uint64_t bytes = 0;
        for (size_t i = 0; i < use->processes.count; i++)
            bytes += job_has(job, &use->processes.items[i]) ? use->bytes[i] : 0;
        tally.all += bytes;
        if (!tally.largest || bytes > tally.most)
            tally.largest = job, tally.most = bytes;
        if (!tally.newest_running && !job->end_reported)
            tally.newest_running = job;
    }
    return tally;
}

static Job *choose_victim(const MemoryGuard *guard, const MemoryUse *use) {
    // A dying job's memory is about to come free. A tracer can put that off, so the wait has an
    // end.
    for (const Job *job = guard->jobs->newest; job; job = job->next)
        if (job->state == JOB_DYING && job->timer.deadline)
            return NULL;
    Tally jobs = tally_jobs(guard, use, NULL);
    // Nothing tells who wrote a file, and a writer is small.
    return use->stored > jobs.most && jobs.newest_running ? jobs.newest_running : jobs.largest;
}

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

// Whether there is no room even once `leaving` is gone, and files in memory hold more than any job.
static bool files_crowd(const MemoryGuard *guard, const Job *leaving) {
    AUTO_ARENA Arena arena = {0};
    MemoryUse use = memory_measure(&arena, guard->jobs->plan, true);
    Tally others = tally_jobs(guard, &use, leaving);
    return use.stored + others.all > crowded_at(guard) && use.stored > others.most;
}

static bool is_touched(const struct shmid_ds *segment, const struct timespec *since) {
    return !since || segment->shm_ctime >= since->tv_sec || segment->shm_dtime >= since->tv_sec;
}

static void remove_stored(const Plan *plan, const struct timespec *since) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        const PlanMount *mount = &plan->mounts[i];
        if (mount->kind == MOUNT_SCRATCH || mount->kind == MOUNT_TMPFS)
            (void)!folder_empty(AT_FDCWD, mount->dst, since);
    }
    struct shm_info all;
    for (int index = shmctl(0, SHM_INFO, (struct shmid_ds *)&all); index >= 0; index--) {
        struct shmid_ds segment;
        int id = shmctl(index, SHM_STAT_ANY, &segment);
        if (id >= 0 && !segment.shm_nattch && is_touched(&segment, since))
            shmctl(id, IPC_RMID, NULL);
    }
}

// Files in memory outlive the command that was killed for them, and would get every later command
// killed too. Returns what was done about that, or NULL.
static const char *make_room(const MemoryGuard *guard, const Job *job) {
    const Plan *plan = guard->jobs->plan;
    if (!plan->config->store || !files_crowd(guard, job))
        return NULL;
    uint64_t before = memory_stored(plan);
    remove_stored(plan, &job->began);
    uint64_t after = memory_stored(plan);
    // The other jobs have lived with the older files, so those go only if they alone leave no room.
    if (after <= crowded_at(guard) && after >= before)
        return NULL;
    if (after <= crowded_at(guard))
        return "files in memory filled the limit, so those written to /tmp, /dev/shm and other "
               "tmpfs since the command started were removed";
    remove_stored(plan, NULL);
    return "files in memory filled the limit, so /tmp, /dev/shm and other tmpfs were emptied";
}

static bool died_of_memory(const MemoryGuard *guard, const Job *job, const Stockade__Ended *ended) {
    if (guard->events < 0) // it may have filled a tmpfs between two looks
        return memory_stored(guard->jobs->plan) > guard->limit;
    // The kernel does not say whom it killed. Among many jobs, it is one that ends as if killed.
    return cgroup_memory_kills(guard->events) > job->memory_kills &&
           (!job->had_company || ended->exit_code == EXIT_SIGNAL_BASE + SIGKILL ||
            files_crowd(guard, job));
}

static void review(void *owner, Job *job, Stockade__Ended *ended, Arena *arena) {
    const MemoryGuard *guard = owner;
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
    } else if (guard->events >= 0 && cgroup_memory_kills(guard->events) > job->memory_kills) {
        warning = "a process in the jail was killed for memory while the command ran";
    }
    if (warning)
        control_add_warning(arena, ended, warning);
}

// No result tells of a job whose command has already ended, so the log does.
static void kill_for_memory(const MemoryGuard *guard, Job *victim) {
    if (victim->end_reported && victim->state != JOB_DYING) {
        notify(guard, "background processes were killed, because the jail ran out of memory");
        const char *done = make_room(guard, victim);
        if (done)
            notify(guard, done);
    }
    job_kill(victim, STOCKADE__REASON__REASON_MEMORY);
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
    AUTO_ARENA Arena arena = {0};
    uint64_t began = clock_ms();
    MemoryUse use = memory_measure(&arena, guard->jobs->plan, false);
    // Twice, because pages that move between processes during one pass can count double.
    for (int pass = 0; pass < 2 && use.total > guard->limit; pass++)
        use = memory_measure(&arena, guard->jobs->plan, true);
    Job *victim = use.total > guard->limit ? choose_victim(guard, &use) : NULL;
    if (victim) {
        guard->blindness = 0;
        kill_for_memory(guard, victim);
    }
    kill_if_blind(guard, &use.doubt);
    uint64_t now = clock_ms();
    uint64_t wait = use.total < guard->limit ? (guard->limit - use.total) / FILL_BYTES_PER_MS : 0;
    wait = wait > (now - began) * 4 ? wait : (now - began) * 4;
    guard->watch.deadline = now + (wait < SOONEST_MS  ? SOONEST_MS
                                   : wait > LATEST_MS ? LATEST_MS
                                                      : wait);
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
                           .oom_score = oom_score};
    jobs->review = review;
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
    // The job inherits the higher score, so that the kernel takes any of it before init.
    if (guard->oom_score >= 0)
        (void)!pwrite(guard->oom_score, "1000", 4, 0);
    Job *job = jobs_start(guard->jobs, request, fds);
    if (guard->oom_score >= 0)
        (void)!pwrite(guard->oom_score, guard->own_score, sizeof guard->own_score, 0);
    if (job)
        job->memory_kills = kills;
    if (guard->limit && guard->events < 0 && !guard->watch.deadline)
        guard->watch.deadline = clock_ms() + SOONEST_MS;
}
