#include "jail/init/memory_use.h"

#include "jail/base/fd.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KIB = 1024, INODE_BYTES = 1024 };

typedef struct {
    Arena *arena;
    Error *doubt;
    ino_t *counted; // the memory files seen so far
    size_t counted_count;
} Meter;

// Passes on whether a call has succeeded.
static bool checked(const Meter *meter, bool succeeded) {
    if (!succeeded)
        error_doubt(meter->doubt, "the jail's memory");
    return succeeded;
}

static const struct dirent *next_entry(const Meter *meter, DIR *listing) {
    const struct dirent *entry = listing ? dir_next(listing) : NULL;
    return checked(meter, entry) ? entry : NULL;
}

static uint64_t stored_bytes(const Meter *meter, const Plan *plan) {
    uint64_t bytes = 0;
    bool scratch_seen = false;
    for (size_t i = 0; i < plan->mount_count; i++) {
        MountKind kind = plan->mounts[i].kind;
        struct statfs use;
        if ((kind == MOUNT_TMPFS || (kind == MOUNT_SCRATCH && !scratch_seen)) &&
            checked(meter, statfs(plan->mounts[i].dst, &use) == 0)) {
            bytes += (use.f_blocks - use.f_bfree) * (uint64_t)use.f_bsize +
                     (use.f_files - use.f_ffree) * INODE_BYTES;
            scratch_seen |= kind == MOUNT_SCRATCH;
        }
    }
    struct shm_info segments;
    if (checked(meter, shmctl(0, SHM_INFO, (struct shmid_ds *)&segments) >= 0))
        bytes += (segments.shm_rss + segments.shm_swp) * (uint64_t)getpagesize();
    return bytes;
}

uint64_t memory_stored(const Plan *plan) {
    return stored_bytes(&(Meter){.doubt = &(Error){0}}, plan);
}

// The bytes on the line that starts with `key`, which starts with a newline.
static uint64_t field(const Buffer *text, const char *key) {
    const char *line = strstr(buffer_text(text), key);
    return line ? strtoull(line + strlen(key), NULL, 10) * KIB : 0;
}

// The /proc folder that shows a process's memory: once its first thread has exited, another's.
static int open_process(const Meter *meter, pid_t pid, Buffer *status) {
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d", pid);
    AUTO_CLOSE int folder = open(path, O_PATH | O_CLOEXEC);
    if (!checked(meter, folder >= 0 && buffer_read_file(status, folder, "status", 1 << 20) == 0))
        return -1;
    if (strstr(buffer_text(status), "\nRssAnon:"))
        return fd_take(&folder);
    AUTO_CLOSEDIR DIR *threads = dir_open(folder, "task");
    for (const struct dirent *entry; (entry = next_entry(meter, threads));) {
        AUTO_CLOSE int thread = openat(dirfd(threads), entry->d_name, O_PATH | O_CLOEXEC);
        buffer_set_length(status, 0);
        if (checked(meter,
                    thread >= 0 && buffer_read_file(status, thread, "status", 1 << 20) == 0) &&
            strstr(buffer_text(status), "\nRssAnon:"))
            return fd_take(&thread);
    }
    return -1;
}

static bool is_counted(const Meter *meter, ino_t inode) {
    for (size_t i = 0; i < meter->counted_count; i++)
        if (meter->counted[i] == inode)
            return true;
    return false;
}

// A file from memfd_create() holds memory without being mapped or on any of our mounts.
static uint64_t open_memory_files(Meter *meter, int process) {
    uint64_t bytes = 0;
    AUTO_CLOSEDIR DIR *fds = dir_open(process, "fd");
    for (const struct dirent *entry; (entry = next_entry(meter, fds));) {
        char start[7] = "";
        struct stat file;
        if (checked(meter, readlinkat(dirfd(fds), entry->d_name, start, sizeof start) >= 0) &&
            memcmp(start, "/memfd:", sizeof start) == 0 &&
            checked(meter, fstatat(dirfd(fds), entry->d_name, &file, 0) == 0) && file.st_blocks &&
            !is_counted(meter, file.st_ino)) {
            ARENA_PUSH(meter->arena, meter->counted, meter->counted_count, file.st_ino);
            bytes += (uint64_t)file.st_blocks * 512;
        }
    }
    return bytes;
}

// For the first line of a mapping: whether it is shared memory that nothing else has counted.
static bool is_uncounted_shared(const Meter *meter, const char *line) {
    for (int skipped = 0; skipped < 4 && line; skipped++)
        line = strchr(line + 1, ' ');
    char *name = NULL;
    ino_t inode = line ? strtoull(line, &name, 10) : 0;
    if (!inode)
        return false;
    name += strspn(name, " ");
    return strncmp(name, "/dev/zero ", 10) == 0 || strncmp(name, "[anon_shmem:", 12) == 0 ||
           (strncmp(name, "/memfd:", 7) == 0 && !is_counted(meter, inode));
}

static uint64_t shared_mappings(const Meter *meter, int process) {
    int fd = openat(process, "smaps", O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (!checked(meter, maps))
        return 0;
    uint64_t bytes = 0;
    bool counts = false;
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; getline(&line, &size, maps) > 0;) {
        if (line[strspn(line, "0123456789abcdef")] == '-')
            counts = is_uncounted_shared(meter, line);
        else if (counts && strncmp(line, "Pss:", 4) == 0)
            bytes += strtoull(line + 4, NULL, 10) * KIB;
    }
    checked(meter, !ferror(maps));
    (void)fclose(maps);
    return bytes;
}

static uint64_t process_bytes(Meter *meter, const Process *process, bool exact) {
    AUTO_BUFFER Buffer status = {0};
    AUTO_BUFFER Buffer shares = {0};
    AUTO_CLOSE int folder = open_process(meter, process->pid, &status);
    if (folder < 0)
        return 0;
    uint64_t bytes = open_memory_files(meter, folder);
    // Between vfork() and exec, a child shows all of its parent's memory.
    if (exact && syscall(SYS_kcmp, process->pid, process->parent, KCMP_VM, 0, 0) == 0)
        return bytes;
    bytes += field(&status, "\nVmPTE:");
    // A process that cannot be traced shows only its status.
    if (!exact || buffer_read_file(&shares, folder, "smaps_rollup", 1 << 16) < 0)
        return bytes + field(&status, "\nRssAnon:") + field(&status, "\nRssShmem:") +
               field(&status, "\nVmSwap:");
    bytes += field(&shares, "\nPss_Anon:") + field(&shares, "\nSwapPss:");
    return field(&shares, "\nPss_Shmem:") ? bytes + shared_mappings(meter, folder) : bytes;
}

MemoryUse memory_measure(Arena *arena, const Plan *plan, bool exact) {
    MemoryUse use = {0};
    Meter meter = {.arena = arena, .doubt = &use.doubt};
    use.processes = processes_scan(arena, &use.doubt);
    use.stored = stored_bytes(&meter, plan);
    use.bytes = arena_alloc(arena, use.processes.count * sizeof *use.bytes);
    use.total = use.stored;
    for (size_t i = 0; i < use.processes.count; i++) {
        use.bytes[i] = process_bytes(&meter, &use.processes.items[i], exact);
        use.total += use.bytes[i];
    }
    return use;
}
