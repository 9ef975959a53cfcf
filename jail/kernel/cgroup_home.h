// Finds a delegated cgroup to be the parent of a jail's cgroup.
#pragma once

#include "jail/kernel/cgroup.h"

typedef struct {
    int folder;    // -1 if there is none
    bool is_scope; // systemd made it for `process`, and removes it once it is empty
    bool is_own;   // it holds the caller and `process`, and nothing else
    const char *lack;
} CgroupHome;

// Finding no cgroup is an error only if STOCKADE_CGROUP names an unusable one or has an invalid
// value. Otherwise `lack` gives the reason.
int cgroup_find_home(pid_t process, const char *name, CgroupHome *home, Error *err) MUST_CHECK;

// Whether a file of a cgroup, such as cgroup.controllers, has this word.
bool cgroup_lists(int folder, const char *file, const char *word);
