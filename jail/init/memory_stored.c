#include "jail/init/memory_stored.h"

#include "jail/base/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

enum { INODE_BYTES = 1024 };

static bool is_in_memory(const PlanMount *mount) {
    return mount->kind == MOUNT_SCRATCH || mount->kind == MOUNT_TMPFS;
}

int stored_open(const Plan *plan, const int **trees, Error *err) {
    int *opened = xcalloc(plan->mount_count, sizeof *opened);
    *trees = opened;
    for (size_t i = 0; i < plan->mount_count; i++) {
        const PlanMount *mount = &plan->mounts[i];
        opened[i] = is_in_memory(mount) ? open(mount->dst, O_PATH | O_CLOEXEC) : -1;
        // A permission rule may have hidden the mount.
        if (opened[i] < 0 && is_in_memory(mount) && !error_is_answer(errno))
            return fail_errno(err, "cannot open %s to measure its memory", mount->dst);
    }
    return 0;
}

uint64_t stored_bytes(const Plan *plan, const int *trees, Error *first_error) {
    uint64_t bytes = 0;
    bool scratch_seen = false; // the scratch mounts are folders of one tmpfs
    for (size_t i = 0; i < plan->mount_count; i++) {
        const PlanMount *mount = &plan->mounts[i];
        struct statfs use;
        if (!is_in_memory(mount) || (mount->kind == MOUNT_SCRATCH && scratch_seen))
            continue;
        if ((trees && trees[i] >= 0 ? fstatfs(trees[i], &use) : statfs(mount->dst, &use)) < 0) {
            error_keep_first(first_error, mount->dst);
            continue;
        }
        bytes += (use.f_blocks - use.f_bfree) * (uint64_t)use.f_bsize +
                 (use.f_files - use.f_ffree) * INODE_BYTES;
        scratch_seen |= mount->kind == MOUNT_SCRATCH;
    }
    struct shm_info segments;
    if (shmctl(0, SHM_INFO, (struct shmid_ds *)&segments) < 0)
        error_keep_first(first_error, "the System V segments");
    else
        bytes += (segments.shm_rss + segments.shm_swp) * (uint64_t)getpagesize();
    return bytes;
}

bool stored_has_path(const Plan *plan, const char *path) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (!is_in_memory(&plan->mounts[i]))
            continue;
        size_t length = strlen(plan->mounts[i].dst);
        if (strncmp(path, plan->mounts[i].dst, length) == 0 && path[length] == '/')
            return true;
    }
    return false;
}

bool stored_fills_limit(const Plan *plan, int file, uint64_t more) {
    const uint64_t limit = plan->config->memory, for_writer = 4 << 20;
    struct stat written, mount;
    if (!limit ||
        stored_bytes(plan, NULL, &(Error){0}) + more <=
            limit - (limit / 4 < for_writer ? limit / 4 : for_writer) ||
        fstat(file, &written) < 0)
        return false;
    for (size_t i = 0; i < plan->mount_count; i++)
        if (is_in_memory(&plan->mounts[i]) && stat(plan->mounts[i].dst, &mount) == 0 &&
            mount.st_dev == written.st_dev)
            return true;
    return false;
}

static bool is_touched(const struct shmid_ds *segment, const struct timespec *since) {
    return !since || segment->shm_ctime >= since->tv_sec || segment->shm_dtime >= since->tv_sec;
}

void stored_remove(const Plan *plan, const int *trees, const struct timespec *since) {
    for (size_t i = 0; i < plan->mount_count; i++)
        if (trees && trees[i] >= 0)
            (void)!folder_empty(trees[i], ".", since);
    struct shm_info all;
    for (int index = shmctl(0, SHM_INFO, (struct shmid_ds *)&all); index >= 0; index--) {
        struct shmid_ds segment;
        int id = shmctl(index, SHM_STAT_ANY, &segment);
        if (id >= 0 && !segment.shm_nattch && is_touched(&segment, since))
            shmctl(id, IPC_RMID, NULL);
    }
}
