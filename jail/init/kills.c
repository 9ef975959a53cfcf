#include "jail/init/kills.h"

#include "jail/config/text/show.h"
#include "jail/init/jobs.h"
#include "jail/init/processes.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

static bool is_in_tree(const Process *process, const Job *job) {
    return job->keeper.pid && process->root == job->keeper.pid && process->pid != job->keeper.pid;
}

// The different names in the job's tree, by pid. A process chooses its name, so they are escaped.
static Strings process_names(Arena *arena, const Processes *all, const Job *job) {
    enum { MOST_NAMES = 4 };
    Strings names = {0};
    for (size_t i = 0; i < all->count && names.count < MOST_NAMES; i++) {
        const Process *process = &all->items[i];
        if (!is_in_tree(process, job))
            continue;
        Excerpt name = show_excerpt(process->name, strlen(process->name));
        bool is_new = true;
        for (size_t known = 0; known < names.count; known++)
            is_new &= strcmp(names.items[known], name.text) != 0;
        if (is_new)
            strings_add(arena, &names, arena_strdup(arena, name.text));
    }
    return names;
}

static void report(const Job *victim, const Processes *all, Stockade__Reason verdict,
                   const char *cause) {
    AUTO_ARENA Arena arena = {0};
    AUTO_BUFFER Buffer list = {0};
    Strings names = process_names(&arena, all, victim);
    for (size_t i = 0; i < names.count; i++)
        buffer_printf(&list, "%s%s%s", i ? ", " : " (", names.items[i],
                      i + 1 < names.count ? "" : ")");
    // Otherwise its own result tells of the kill, and makes the event.
    bool in_background = victim->end_reported && victim->ended.reason != verdict;
    Kills *kills = &victim->jobs->kills;
    __auto_type note = &kills->latest[kills->count++ % KEPT_KILLS];
    note->job = victim->id;
    (void)snprintf(note->text, sizeof note->text,
                   "the %sprocesses of command %u%s were killed, because %s",
                   in_background ? "background " : "", victim->id, buffer_text(&list), cause);
    if (!in_background)
        return;
    Stockade__Event event = STOCKADE__EVENT__INIT;
    PROTO_SET(&event, hit_memory_limit, verdict == STOCKADE__REASON__REASON_MEMORY);
    PROTO_SET(&event, hit_disk_limit, verdict == STOCKADE__REASON__REASON_DISK);
    PROTO_SET(&event, killed_job, victim->id);
    event.killed_names = names.items;
    event.n_killed_names = names.count;
    event.notice = note->text;
    (void)!control_send(victim->jobs->control, &event.base, NULL);
}

void kills_kill(Job *victim, Stockade__Reason verdict, const char *cause) {
    // The scan delays the kill, and a lone command has no use for it.
    if (victim->state != JOB_DYING && !victim->is_file_tool &&
        (victim->end_reported || victim->had_company)) {
        AUTO_ARENA Arena arena = {0};
        Processes all = processes_scan(&arena, &(Error){0});
        // The tree must die before its keeper, whose end tells the disk meter that the job is over.
        // The meter would blame another command for whatever the tree wrote after that.
        for (size_t i = 0; i < all.count; i++)
            if (is_in_tree(&all.items[i], victim))
                kill(all.items[i].pid, SIGKILL);
        report(victim, &all, verdict, cause);
    }
    job_kill(victim, verdict);
}

void kills_review(const Job *job, Stockade__Ended *ended, Arena *arena) {
    const Kills *kills = &job->jobs->kills;
    uint64_t first = kills->count - job->kills_before > KEPT_KILLS ? kills->count - KEPT_KILLS
                                                                   : job->kills_before;
    for (uint64_t i = first; i < kills->count && !job->is_file_tool; i++)
        if (kills->latest[i % KEPT_KILLS].job != job->id)
            control_add_cause(arena, ended,
                              arena_printf(arena, "while this command ran, %s",
                                           kills->latest[i % KEPT_KILLS].text));
}
