// Finding a command's program on the jail's PATH and executing it.
#pragma once

#include "jail/wire/control.h"

typedef struct {
    char **argv; // with a spare place before it, for a script's shell
    char *file;  // what to execute; NULL: argv[0]
    char **env;
    const char *search_path;
} Program;

// The spawn's variables win over `defaults`.
Program program_prepare(Arena *arena, const Stockade__Spawn *spawn, const Strings *defaults,
                        bool has_terminal);

// Allocates nothing, so it is safe after vfork(). Returns only on failure, with the exit status.
int program_exec(const Program *program, Error *err);
