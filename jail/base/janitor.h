// A process that cleans up on the host should its parent be killed.
#pragma once

#include "jail/base/macros.h"

#include <sys/types.h>

// Forks a process that keeps only the descriptor `keep` (or none, for -1), and calls `clean` once
// the caller has died. Returns its pid, or -1 with errno.
pid_t janitor_start(void (*clean)(const void *what), const void *what, int keep) MUST_CHECK;
// Kills the janitor without letting it clean up. Does nothing unless `*janitor` is a pid.
void janitor_dismiss(pid_t *janitor);
