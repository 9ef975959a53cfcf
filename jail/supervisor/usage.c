#include "jail/supervisor/usage.h"

#include "jail/base/fd.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

// The supervisor serves nobody while it measures. A jail too large for this gets a lower bound.
enum { MOST_MS = 250, MAX_FILE_SIZE = 1 << 20 };

typedef struct {
    Arena arena;
    Buffer text;
    uint64_t deadline;
    pid_t *pids; // those found so far, parents first
    size_t pid_count;
    uint64_t memory_bytes, cpu_ticks;
    uint32_t processes;
} Survey;

// "" if the file cannot be read, as when its process has ended.
static const char *read_text(Survey *survey, int dir, const char *path) {
    buffer_set_length(&survey->text, 0);
    return buffer_read_file(&survey->text, dir, path, MAX_FILE_SIZE) < 0
               ? ""
               : buffer_text(&survey->text);
}

static uint64_t number_after(const char *text, const char *key) {
    const char *at = strstr(text, key);
    return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

// The process's own time, and that of the children that it has waited for. A process chooses its
// own name, so the fields are counted from the name's last bracket.
static uint64_t cpu_ticks(const char *stat) {
    enum { FIRST_TIME = 12, TIMES = 4 };
    const char *at = strrchr(stat, ')');
    uint64_t ticks = 0;
    for (int field = 1; at && field < FIRST_TIME + TIMES; field++)
        if ((at = strchr(at + 1, ' ')) && field >= FIRST_TIME)
            ticks += strtoull(at, NULL, 10);
    return ticks;
}

static void find_children(Survey *survey, int process) {
    AUTO_CLOSEDIR DIR *tasks = dir_open(process, "task");
    for (const struct dirent *task;
         tasks && clock_ms() < survey->deadline && (task = dir_next(tasks));) {
        const char *at = read_text(survey, dirfd(tasks),
                                   arena_printf(&survey->arena, "%s/children", task->d_name));
        char *end = NULL;
        for (pid_t child; (child = (pid_t)strtol(at, &end, 10)) > 0; at = end)
            ARENA_PUSH(&survey->arena, survey->pids, survey->pid_count, child);
    }
}

// Reads only cheap counters. A file such as smaps takes the process's mmap lock, which the jail can
// hold to block us.
static void add_process(Survey *survey, pid_t pid) {
    AUTO_CLOSE int process =
        open(arena_printf(&survey->arena, "/proc/%d", pid), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return;
    const char *status = read_text(survey, process, "status");
    survey->processes += status[0] && !strstr(status, "\nState:\tZ");
    survey->memory_bytes +=
        (number_after(status, "\nRssAnon:") + number_after(status, "\nRssShmem:") +
         number_after(status, "\nVmSwap:"))
        << 10;
    survey->cpu_ticks += cpu_ticks(read_text(survey, process, "stat"));
    find_children(survey, process);
}

static void prefer_cgroup(Survey *survey, const Cgroup *cgroup, Stockade__Usage *usage) {
    AUTO_CLOSE int folder =
        cgroup->parent < 0 ? -1 : openat(cgroup->parent, cgroup->name, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return;
    uint64_t cpu_us = number_after(read_text(survey, folder, "cpu.stat"), "usage_usec");
    uint64_t memory = strtoull(read_text(survey, folder, "memory.current"), NULL, 10);
    if (cpu_us)
        PROTO_SET(usage, cpu_ms, cpu_us / 1000);
    if (memory)
        PROTO_SET(usage, memory_bytes, memory);
}

void usage_measure(const Jail *jail, Stockade__Usage *usage) {
    stockade__usage__init(usage);
    Survey survey = {.deadline = clock_ms() + MOST_MS};
    // Without CONFIG_PROC_CHILDREN the figures stay unset, rather than count init alone.
    if (jail->init > 0 && access("/proc/thread-self/children", F_OK) == 0) {
        ARENA_PUSH(&survey.arena, survey.pids, survey.pid_count, jail->init);
        for (size_t i = 0; i < survey.pid_count && (i == 0 || clock_ms() < survey.deadline); i++)
            add_process(&survey, survey.pids[i]);
        PROTO_SET(usage, memory_bytes, survey.memory_bytes);
        PROTO_SET(usage, cpu_ms, survey.cpu_ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK));
        PROTO_SET(usage, processes, survey.processes);
    }
    prefer_cgroup(&survey, &jail->cgroup, usage);
    buffer_free(&survey.text);
    arena_free(&survey.arena);
}
