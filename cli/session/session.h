// This process's side of one command: its streams, signals and terminal, from start to result.
//
// It does not talk to the jail. Its owner does, and tells it what becomes of the command:
// init_session.c for `run`, and exec.c for a named jail.
#pragma once

#include "cli/session/streams.h"
#include "jail/wire/result.h"

typedef struct {
    // Set by the owner.
    Loop *loop;
    const Command *command;
    Result *result;
    // `is_ending`: this process was asked to end.
    void (*send_signal)(void *owner, int signal, bool is_ending);
    void *owner;

    // Read by the owner.
    Streams streams;
    bool started, ended;

    Watch signals; // its deadline ends the wait for a slow reader of the output
    uint64_t began_ms, timeout_ms;
    bool told_to_suspend, told_to_end;
    bool abandoned; // stop waiting, even if output is unwritten
    Error failure;
} Session;

// Holds back the signals that a session passes on, so that none is lost while the jail starts.
void session_block_signals(void);

// Chooses the command's streams, and puts its ends of the pipes in `fds`.
int session_open(Session *session, Fds *fds, Error *err) MUST_CHECK;
// Turns the loop until the command has ended and its output is passed on, or session_fail().
int session_follow(Session *session, Error *err) MUST_CHECK;
// Also after session_open() has failed.
void session_close(Session *session);

// `output_limit` is the jail's, or NULL. It takes the pty's master from `fds`, if there is one.
void session_started(Session *session, uint64_t timeout_ms, const uint64_t *output_limit, Fds *fds);
// The command has stopped, so this process does too, and its shell takes the terminal back.
void session_suspend(Session *session);
// What `ended` points to must last as long as the result.
void session_ended(Session *session, const Stockade__Ended *ended);
// For an end that the jail did not report. `error` may be NULL.
void session_ended_unreported(Session *session, Stockade__Reason reason, int exit_code,
                              const char *error);
// The jail went away under the running command.
void session_lost_jail(Session *session);
// Ends the session with stockade's own error instead of a result.
void session_fail(Session *session, const Error *err);
