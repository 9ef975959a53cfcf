// A command to run, and what became of it.
#pragma once

#include "jail/config/config.h"
#include "jail/wire/control.h"

enum { CAPTURE_LIMIT = 4 << 20 };

// What is set here wins over the jail's config.
typedef struct {
    Strings argv;
    Strings env; // KEY=VALUE
    const char *cwd;
    const char *user; // for an exec; NULL: the jail's own
    bool has_timeout;
    uint64_t timeout_ms; // 0: none
    bool has_output_limit;
    uint64_t output_limit;
    bool capture;      // keep the output in the result instead of passing it on
    bool merge;        // stderr goes to stdout
    bool signals_kill; // SIGTERM, SIGINT, SIGHUP and SIGQUIT reach the command as SIGKILL
} Command;

typedef struct {
    Arena arena;
    Stockade__Ended ended;
    ErrorKind error_kind;
    Buffer captured[2]; // stdout and stderr
    bool truncated;
    uint64_t wall_ms;
    int ending_signal; // the last SIGTERM, SIGINT, SIGHUP or SIGQUIT passed on, or 0
} Result;

// Makes `result` a failure of stockade's own.
void result_fail(Result *result, const Error *err);
// The reason as the JSON result spells it.
const char *result_reason(Stockade__Reason reason);
void result_free(Result *result);

// The Spawn for a command, without stdio and without the config's part.
Stockade__Spawn spawn_from_command(const Command *command);
