#include "jail/init/processes.h"

#include "jail/base/fd.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// A process chooses its own name, so the fields are counted from the name's last bracket.
static pid_t read_parent(int proc, pid_t pid, char *state, Error *first_error) {
    char text[256];
    (void)snprintf(text, sizeof text, "%d/stat", pid);
    AUTO_CLOSE int fd = openat(proc, text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    if (length < 0)
        error_keep_first(first_error, "a process in /proc");
    if (length <= 0)
        return -1;
    text[length] = '\0';
    const char *name_end = strrchr(text, ')');
    if (!name_end || strlen(name_end) <= 4)
        return -1;
    *state = name_end[2];
    return (pid_t)strtol(name_end + 4, NULL, 10);
}

static int compare_pids(const void *left, const void *right) {
    return ((const Process *)left)->pid - ((const Process *)right)->pid;
}

Process *processes_find(const Processes *all, pid_t pid) {
    return all->count ? bsearch(&(Process){.pid = pid}, all->items, all->count, sizeof(Process),
                                compare_pids)
                      : NULL;
}

static Process *parent_of(const Processes *all, const Process *process) {
    return processes_find(all, process->parent);
}

// Sets `root` on every ancestor on the way too, so that a deep tree is climbed only once.
static void find_root(const Processes *all, Process *process) {
    Process *top = process;
    for (size_t steps = 0; top && !top->root && top->parent != 1; steps++)
        top = steps < all->count ? parent_of(all, top) : NULL;
    pid_t root = !top ? 0 : top->root ? top->root : top->pid;
    for (; root && process && !process->root; process = parent_of(all, process))
        process->root = root;
}

Processes processes_scan(Arena *arena, Error *first_error) {
    Processes all = {0};
    AUTO_CLOSEDIR DIR *proc = dir_open(AT_FDCWD, "/proc");
    for (const struct dirent *entry; proc && (entry = dir_next(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        char state = 0;
        pid_t parent = pid > 1 ? read_parent(dirfd(proc), pid, &state, first_error) : -1;
        if (parent >= 0)
            ARENA_PUSH(arena, all.items, all.count,
                       (Process){.pid = pid, .parent = parent, .state = state});
    }
    error_keep_first(first_error, "/proc");
    for (size_t i = 0; i < all.count; i++)
        find_root(&all, &all.items[i]);
    return all;
}
