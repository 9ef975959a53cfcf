// Reports the jobs that a watchdog kills to those who do not get the job's own result: the commands
// that run at the time, such as the client of a killed database, and the jail's log and events.
#pragma once

#include "jail/wire/control.h"

enum { KEPT_KILLS = 4 };

typedef struct {
    uint64_t count;
    struct {
        uint32_t job;
        char text[512];
    } latest[KEPT_KILLS]; // a ring
} Kills;

struct Job;

// job_kill() for the memory or the disk limit, with the report. `cause` follows "because".
void kills_kill(struct Job *victim, Stockade__Reason verdict, const char *cause);
// Adds to a command's result the other jobs that were killed while it ran.
void kills_review(const struct Job *job, Stockade__Ended *ended, Arena *arena);
