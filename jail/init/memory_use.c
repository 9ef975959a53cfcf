#include "jail/init/memory_use.h"

#include "jail/init/memory_stored.h"

#include <sys/sysinfo.h>
#include <time.h>

enum {
    NS_PER_MS = 1000000,
    FILL_BYTES_PER_MS = 4 << 20, // how fast one processor is assumed to fill memory
    MEMFD_CHECKS = 32,           // in each update
    // How long each kind of work goes on in one update,
    URGENT_NS = 2 * NS_PER_MS,
    HURRIED_NS = 4 * NS_PER_MS,
    SWEEP_NS = NS_PER_MS,
    WEIGH_ALL_NS = 50 * NS_PER_MS,
    // and for how many times its processor time it then rests.
    COUNTERS_REST = 2,
    URGENT_REST = 2,
    SWEEP_REST = 4,
    // The pause between updates.
    HURRIED_MS = 1,
    SOONEST_MS = 5,
    LATEST_MS = 250,
};

static uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint64_t now_ns(void) {
    return read_clock(CLOCK_MONOTONIC);
}

// Pauses are computed from CPU time, so that waiting for a processor does not lengthen them.
static uint64_t worked_ns(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static uint64_t smaller(uint64_t left, uint64_t right) {
    return left < right ? left : right;
}

static bool may_exceed(const MemoryMeter *meter) {
    return meter->ceiling > meter->plan->config->memory;
}

static bool is_weighing(const MemoryMeter *meter) {
    return meter->sweep.is_running && meter->sweep.weighs;
}

static uint64_t room_left(const MemoryMeter *meter) {
    return less(meter->plan->config->memory, may_exceed(meter) ? meter->floor : meter->ceiling);
}

// Whether an undiscovered memfd could be using over a quarter of the remaining room.
static bool must_hurry(const MemoryMeter *meter) {
    return smaller(meter->unexplained, meter->unsearched) > room_left(meter) / 4;
}

static void follow_machine_shmem(MemoryMeter *meter, uint64_t known_bytes) {
    struct sysinfo machine;
    if (sysinfo(&machine) < 0)
        return;
    // One more, so that 0 stands for no earlier reading.
    uint64_t other = less((uint64_t)machine.sharedram * machine.mem_unit, known_bytes) + 1;
    if (meter->other_shmem)
        meter->unexplained = less(meter->unexplained + other, meter->other_shmem);
    meter->other_shmem = other;
}

// Gives each process the size of its memfds, and forgets those whose holder has ended.
static void count_memfds(MemoryMeter *meter) {
    enum { NOBODY = 0 };
    Memfds *memfds = &meter->memfds;
    Memfd *files = memfds->table.items;
    FOR_EACH_TRACKED (process, &meter->processes)
        process->memfd_bytes = 0;
    Tracked *holder = NULL;
    for (size_t i = 0; i < memfds->table.count; i++) {
        if (!holder || holder->pid != files[i].holder)
            holder = table_find(&meter->processes, files[i].holder);
        if (holder)
            holder->memfd_bytes += files[i].bytes;
        else
            files[i].holder = NOBODY;
    }
    memfds_forget_unseen(memfds, NOBODY, UINT64_MAX);
    // An idle process may still hold a memfd that another has closed. So raise the inspection
    // priority of every memfd holder by the CPU time that filling those bytes would take.
    uint64_t fill_ns = memfds->lost_bytes * (NS_PER_MS / 1000) / (FILL_BYTES_PER_MS / 1000);
    memfds->lost_bytes = 0;
    FOR_EACH_TRACKED (process, &meter->processes)
        process->unsearched_ns += process->holds_memfds ? fill_ns : 0;
}

static void add_up(MemoryMeter *meter) {
    count_memfds(meter);
    uint64_t files = meter->stored = stored_bytes(meter->plan, meter->trees, &meter->first_error);
    uint64_t floor = 0, ceiling = 0, largest = 0, mapped_memfds = 0, unsearched_ns = 0;
    FOR_EACH_TRACKED (process, &meter->processes) {
        const Counters *counters = &process->counters;
        files += process->memfd_bytes;
        floor += tracked_floor(process);
        ceiling += tracked_ceiling(process);
        largest = counters->anonymous > largest ? counters->anonymous : largest;
        mapped_memfds += process->maps_memfds ? tracked_mapped_floor(process) : 0;
        unsearched_ns += process->unsearched_ns;
    }
    // A memfd that was found after its mappings were weighed must not count twice.
    floor -= smaller(mapped_memfds, meter->memfds.found_bytes - meter->weighed_found_bytes);
    meter->floor = files + (floor > largest ? floor : largest);
    meter->ceiling = files + ceiling;
    meter->unsearched = unsearched_ns / NS_PER_MS * FILL_BYTES_PER_MS;
    follow_machine_shmem(meter, files);
}

static void begin_inspection(MemoryMeter *meter, Inspection *inspection, const Tracked *process,
                             bool weighs) {
    const Counters *counters = &process->counters;
    *inspection = (Inspection){.search = {.plan = meter->plan,
                                          .memfds = &meter->memfds,
                                          .pid = process->pid,
                                          .task = counters->task ? counters->task : process->pid,
                                          .with_mappings = weighs && counters->shmem},
                               .weighs = weighs,
                               .start_time = counters->start_time,
                               .unsearched_ns = process->unsearched_ns,
                               .shmem = counters->shmem};
}

// `lost` is what the process has freed since the weighing began.
static void set_estimate(Estimate *estimate, Weight weight, uint64_t lost, bool for_sweep) {
    estimate->own = less(weight.own, lost);
    if (for_sweep)
        estimate->next_share = less(weight.share, lost);
}

static void weigh(MemoryMeter *meter, const Inspection *inspection, Tracked *process) {
    bool for_sweep = inspection == &meter->sweep.inspection;
    Weight anonymous = {0};
    uint64_t before = process->counters.anonymous;
    bool weighed = !before || counters_weigh_anonymous(inspection->search.task, &anonymous);
    if (!tracked_refresh(process, &meter->first_error))
        return;
    const Counters *now = &process->counters;
    process->is_opaque = !weighed;
    process->maps_memfds |= inspection->search.maps_memfds;
    set_estimate(&process->anonymous, anonymous, less(before, now->anonymous), for_sweep);
    // Subtract the pages that it has mapped during the sweep: they may already have been counted in
    // full for another process.
    Weight mapped = inspection->search.mapped;
    mapped.share = less(mapped.share, process->shmem_gained);
    set_estimate(&process->mapped, mapped, less(inspection->shmem, now->shmem), for_sweep);
}

static void end_inspection(MemoryMeter *meter, const Inspection *inspection) {
    const Search *search = &inspection->search;
    Tracked *process = table_find(&meter->processes, search->pid);
    if (!process || process->counters.start_time != inspection->start_time)
        return;
    process->unsearched_ns = less(process->unsearched_ns, inspection->unsearched_ns);
    if (search->failed) {
        process->cpu_ns = 0; // so that the next update tries again
        return;
    }
    if (process->holds_memfds || process->memfd_bytes)
        memfds_forget_unseen(&meter->memfds, process->pid, search->number);
    process->holds_memfds = search->holds_memfds;
    process->clues[CLUE_GROWTH] += less(search->tmpfs_bytes, process->tmpfs_bytes);
    process->tmpfs_bytes = search->tmpfs_bytes;
    if (inspection->weighs)
        weigh(meter, inspection, process);
}

static void step_inspection(MemoryMeter *meter, Inspection *inspection) {
    if (search_step(&inspection->search, &meter->first_error))
        return;
    end_inspection(meter, inspection);
    inspection->search.pid = 0;
}

static const Tracked *most_urgent(const MemoryMeter *meter) {
    const Tracked *most = NULL;
    FOR_EACH_TRACKED (process, &meter->processes)
        if (process->unsearched_ns > (most ? most->unsearched_ns : 0))
            most = process;
    return most;
}

static void inspect_busiest(MemoryMeter *meter, uint64_t deadline) {
    do {
        if (!meter->urgent.search.pid) {
            const Tracked *process = most_urgent(meter);
            if (!process)
                return;
            begin_inspection(meter, &meter->urgent, process, may_exceed(meter));
        }
        step_inspection(meter, &meter->urgent);
    } while (now_ns() < deadline);
}

// A sweep leaves out processes that start after it has begun. Their pages may already have been
// counted in full, as their parent's.
static void begin_sweep(MemoryMeter *meter, bool weighs) {
    search_close(&meter->sweep.inspection.search);
    meter->sweep = (Sweep){.is_running = true,
                           .weighs = weighs,
                           .found_bytes = meter->memfds.found_bytes,
                           .unexplained = meter->unexplained};
    FOR_EACH_TRACKED (process, &meter->processes) {
        process->in_sweep = true;
        process->anonymous.next_share = process->mapped.next_share = process->shmem_gained = 0;
    }
}

static void end_sweep(MemoryMeter *meter) {
    meter->sweep.is_running = false;
    meter->unexplained = less(meter->unexplained, meter->sweep.unexplained);
    if (!meter->sweep.weighs)
        return;
    meter->weighed_found_bytes = meter->sweep.found_bytes;
    FOR_EACH_TRACKED (process, &meter->processes) {
        process->anonymous.share = process->anonymous.next_share;
        process->mapped.share = process->mapped.next_share;
    }
}

static void continue_sweep(MemoryMeter *meter, uint64_t deadline) {
    Sweep *sweep = &meter->sweep;
    do {
        if (sweep->inspection.search.pid) {
            step_inspection(meter, &sweep->inspection);
            continue;
        }
        const Tracked *process = table_from(&meter->processes, sweep->next_pid);
        if (!process) {
            end_sweep(meter);
            return;
        }
        sweep->next_pid = process->pid + 1;
        if (process->in_sweep)
            begin_inspection(meter, &sweep->inspection, process, sweep->weighs);
    } while (now_ns() < deadline);
}

static void read_counters(MemoryMeter *meter, size_t memfd_checks) {
    table_update(&meter->processes, &meter->first_error);
    memfds_check(&meter->memfds, memfd_checks, &meter->first_error);
    add_up(meter);
}

// Does one turn of `work`, and returns when its next turn may come.
static uint64_t take_turn(MemoryMeter *meter, void (*work)(MemoryMeter *, uint64_t deadline),
                          uint64_t length_ns, uint64_t rest) {
    uint64_t began = worked_ns();
    work(meter, now_ns() + length_ns);
    return now_ns() + (worked_ns() - began) * rest;
}

void meter_update(MemoryMeter *meter) {
    uint64_t began = worked_ns();
    meter->first_error.code = 0;
    read_counters(meter, MEMFD_CHECKS);
    meter->counters_cost_ns = worked_ns() - began;
    if (must_hurry(meter))
        inspect_busiest(meter, now_ns() + HURRIED_NS);
    else if (now_ns() >= meter->urgent_rests_until)
        meter->urgent_rests_until = take_turn(meter, inspect_busiest, URGENT_NS, URGENT_REST);
    if (!meter->sweep.is_running || (may_exceed(meter) && !meter->sweep.weighs))
        begin_sweep(meter, may_exceed(meter));
    if (now_ns() >= meter->sweep_rests_until)
        meter->sweep_rests_until = take_turn(meter, continue_sweep, SWEEP_NS, SWEEP_REST);
    add_up(meter);
}

bool meter_confirms_excess(MemoryMeter *meter) {
    uint64_t limit = meter->plan->config->memory;
    if (meter->floor > limit)
        read_counters(meter, SIZE_MAX);
    return meter->floor > limit;
}

void meter_weigh_all(MemoryMeter *meter) {
    read_counters(meter, MEMFD_CHECKS);
    if (!is_weighing(meter))
        begin_sweep(meter, true);
    continue_sweep(meter, now_ns() + WEIGH_ALL_NS);
    add_up(meter);
}

uint64_t meter_pause_ms(const MemoryMeter *meter) {
    uint64_t room = is_weighing(meter) ? 0 : less(room_left(meter), meter->unsearched);
    uint64_t rest = meter->counters_cost_ns * COUNTERS_REST / NS_PER_MS;
    uint64_t soonest = must_hurry(meter) ? HURRIED_MS : SOONEST_MS;
    soonest = rest > soonest ? rest : soonest;
    return smaller(room / FILL_BYTES_PER_MS > soonest ? room / FILL_BYTES_PER_MS : soonest,
                   LATEST_MS);
}
