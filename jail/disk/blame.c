#include "jail/disk/blame.h"

// How much of the growth the job explains. One that writes far more than the files have grown is
// writing to a host folder, or over the same blocks again, as a database does.
static uint64_t explained_by(const DiskJob *job, uint64_t growth) {
    enum { MOST_REWRITES = 4 };
    uint64_t written = job->clues.written / MOST_REWRITES > growth ? 0 : job->clues.written;
    // Open files tell where the bytes went, which the counter does not, so it weighs half.
    return bytes_max(job->clues.grown, (written < growth ? written : growth) / 2);
}

// Deleting in an overlay takes a little room, for whiteouts and the folders that hold them.
static bool is_suspect(const DiskJob *job, uint64_t unblamed) {
    enum { MOST_FOR_DELETING = 16 << 20 };
    return job->is_command && job->clues.ran &&
           (!job->is_restricted || unblamed > MOST_FOR_DELETING);
}

DiskJob *blame_for_growth(DiskJob *newest, Growth growth) {
    DiskJob *likeliest = NULL, *youngest = NULL;
    uint64_t most = growth.bytes / 8;
    FOR_EACH_DISK_JOB (job, newest) {
        if (!is_suspect(job, growth.unblamed))
            continue;
        if (!youngest)
            youngest = job;
        if (explained_by(job, growth.bytes) > most) {
            most = explained_by(job, growth.bytes);
            likeliest = job;
        }
    }
    if (likeliest || !youngest)
        return likeliest;
    // Empty files and fallocate() leave no clue. A server is seldom the youngest job. If a command
    // has gone unmeasured, a job that the jail has lived with gets a second chance.
    bool is_over = youngest->line.fd < 0 || youngest->question.topic == DISK_COMMAND_ENDED;
    if (!growth.any_departed || !youngest->is_old || youngest->was_spared || is_over)
        return youngest;
    youngest->was_spared = true;
    return NULL;
}
