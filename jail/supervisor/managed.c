#include "jail/supervisor/managed.h"
#include "jail/wire/stdio_pipe.h"

#include <string.h>
#include <time.h>

enum { KEPT_FINISHED = 32 };
// What all the commands in a Status may take. The rest of its packet is for everything else.
enum { MOST_COMMAND_BYTES = PACKET_MAX_SIZE - (1 << 20), WORD_OVERHEAD = 4 };

#define FORGOTTEN_TEXT "only the last 32 managed processes that ended are listed"

static void remove_process(ManagedProcess **link) {
    ManagedProcess *process = *link;
    *link = process->next;
    arena_free(&process->arena);
    free(process);
}

static void remember(Server *server, uint32_t job, const Stockade__Spawn *spawn) {
    ManagedProcess *process = xcalloc(1, sizeof *process);
    Stockade__Managed *status = &process->status;
    stockade__managed__init(status);
    PROTO_SET(status, job, job);
    PROTO_SET(status, started_at, time(NULL));
    for (size_t i = 0; i < spawn->n_argv; i++)
        ARENA_PUSH(&process->arena, status->argv, status->n_argv,
                   arena_strdup(&process->arena, spawn->argv[i]));
    size_t finished = 0;
    ManagedProcess **link = &server->managed;
    for (; *link; link = &(*link)->next)
        finished += (*link)->status.has_reason;
    *link = process;
    for (link = &server->managed; finished > KEPT_FINISHED && *link;) {
        if ((*link)->status.has_reason) {
            remove_process(link);
            finished--;
            server->forgotten_processes++;
            drains_say_loss(&server->drains, LOSS_PROCESS_HISTORY, FORGOTTEN_TEXT);
        } else {
            link = &(*link)->next;
        }
    }
}

uint32_t managed_start(Server *server, Arena *arena, Stockade__Spawn *spawn, Error *err) {
    static Stockade__Stream stdio[] = {STOCKADE__STREAM__STREAM_NULL, STOCKADE__STREAM__STREAM_PIPE,
                                       STOCKADE__STREAM__STREAM_STDOUT};
    int ends[2];
    if (stdio_pipe(ends) < 0) {
        error_set_errno(err, "cannot create a pipe");
        return 0;
    }
    drains_add(&server->drains, ends[0], true);
    PROTO_SET(spawn, detach, true);
    spawn->stdio = stdio;
    spawn->n_stdio = COUNT(stdio);
    uint32_t job = server_spawn(server, arena, spawn, &(Fds){.items = {ends[1]}, .count = 1}, err);
    if (job)
        remember(server, job, spawn);
    return job;
}

void managed_update(Server *server, const Stockade__Event *event) {
    ManagedProcess *process = server->managed;
    while (process && process->status.job != event->job)
        process = process->next;
    if (process && event->started)
        PROTO_SET(&process->status, pid, event->started->pid);
    const Stockade__Ended *ended = event->ended;
    if (!process || !ended)
        return;
    PROTO_SET(&process->status, reason, ended->reason);
    PROTO_SET(&process->status, exit_code, ended->exit_code);
    if (ended->error || ended->reason == STOCKADE__REASON__REASON_TIMEOUT)
        drains_say(&server->drains,
                   arena_printf(&process->arena, "process %u: %s", event->job,
                                ended->error ? ended->error : "the command timed out"));
    server_note_activity(server);
}

// Keeps the words of the command that fit in `room` bytes, and puts "..." for the others.
static void shorten_command(Arena *arena, Stockade__Managed *process, size_t room) {
    Strings words = {0};
    for (size_t i = 0, used = 0; i < process->n_argv && used <= room; i++) {
        used += strlen(process->argv[i]) + WORD_OVERHEAD;
        strings_add(arena, &words, used <= room ? process->argv[i] : "...");
    }
    process->argv = words.items;
    process->n_argv = words.count;
}

void managed_describe(const Server *server, Arena *arena, Stockade__Status *status) {
    for (const ManagedProcess *process = server->managed; process; process = process->next) {
        Stockade__Managed *copy = arena_alloc(arena, sizeof *copy);
        *copy = process->status;
        ARENA_PUSH(arena, status->processes, status->n_processes, copy);
    }
    if (server->forgotten_processes)
        ARENA_PUSH(
            arena, status->warnings, status->n_warnings,
            arena_printf(arena, FORGOTTEN_TEXT "; %zu are left out", server->forgotten_processes));
    if (protobuf_c_message_get_packed_size(&status->base) <= MOST_COMMAND_BYTES)
        return;
    for (size_t i = 0; i < status->n_processes; i++)
        shorten_command(arena, status->processes[i], MOST_COMMAND_BYTES / status->n_processes);
    ARENA_PUSH(arena, status->warnings, status->n_warnings,
               arena_printf(
                   arena,
                   "the managed processes' commands are over %d MiB in all, so the longest are cut",
                   MOST_COMMAND_BYTES >> 20));
}

void managed_free(Server *server) {
    while (server->managed)
        remove_process(&server->managed);
}
