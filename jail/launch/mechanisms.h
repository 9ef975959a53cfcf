// The supervisor's side of the memory, pids and cpus limits: choosing what holds each.
#pragma once

#include "jail/kernel/cgroup.h"
#include "jail/wire/control.h"

// Whether the config asks for any of them.
bool limits_wanted(const Config *config);

// Puts `init` in a cgroup if one can be had, and says what holds each limit. For each that falls
// back to something weaker, it adds a warning.
int limits_choose(const Plan *plan, pid_t init, Cgroup *cgroup, Stockade__Mechanisms *mechanisms,
                  Arena *arena, Strings *warnings, Error *err) MUST_CHECK;

// "cgroup", "watchdog", "rlimit" or "affinity"; NULL for 0, a limit that is not set.
const char *mechanism_name(Stockade__Mechanism mechanism);
