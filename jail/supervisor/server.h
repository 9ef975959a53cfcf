// The state of a named jail's supervisor, and what all of its parts do with that.
#pragma once

#include "jail/launch/launch.h"
#include "jail/store/record.h"
#include "jail/supervisor/drain.h"
#include "jail/supervisor/noter.h"
#include "jail/supervisor/send_queue.h"

typedef struct Server Server;

typedef struct Client {
    struct Client *next;
    Server *server;
    Watch watch;
    uint32_t job;  // 0: none, or it is released
    bool detached; // it only waits for its job to start
    bool started;  // its job has
    bool waits_for_stop;
    Refusals refusals; // by the network policy, while its job ran
} Client;

typedef struct ManagedProcess {
    struct ManagedProcess *next; // the next newer one
    Arena arena;
    Stockade__Managed status;
} ManagedProcess;

struct Server {
    const Store *store;
    const Config *config;
    Plan plan;
    Jail jail;
    Fds namespaces; // for `discard`
    Loop loop;
    int spare; // given up for a moment to tell a client that no descriptor is left
    SendQueue send_queue;
    Drains drains;
    Noter noter;
    Watch listener, events, signals, owner, timer;
    Client *clients;
    ManagedProcess *managed;
    size_t forgotten_processes; // finished ones that `managed` no longer has
    Refusals logged;            // since logged_since_ms
    uint64_t logged_since_ms;
    uint32_t last_job;
    uint32_t main_job; // the config's command
    int64_t started_at;
    uint64_t idle_ms;
    bool foreground, woken;
    int pid_file;
    int waker; // waits for the main job to start; -1 once it has its answer
    bool stopping, over;
    bool stopped_by_client; // which then decides what becomes of an ephemeral jail
    Error failure;          // of the jail or, in the foreground, of its command
    int exit_code;
};

// Call it when work begins or ends: it starts or cancels the wait for the idle timeout.
void server_note_activity(Server *server);
// Gives the spawn its job number and the config's part, and sends it to init. Returns the job
// number, or 0 with `err`.
uint32_t server_spawn(Server *server, Arena *arena, Stockade__Spawn *spawn, Fds *fds, Error *err);

size_t server_working_clients(const Server *server);
