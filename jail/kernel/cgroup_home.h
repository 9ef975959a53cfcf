// Finding the delegated cgroup in which a jail's can be made.
#pragma once

#include "jail/kernel/cgroup.h"

typedef struct {
    int folder;    // -1 if there is none
    bool is_scope; // systemd made it for `process`, and removes it once it is empty
    bool is_own;   // it holds the caller and `process`, and nothing else
    const char *lack;
} CgroupHome;

// Finding none is a failure only if STOCKADE_CGROUP named one, or makes no sense.
int cgroup_find_home(pid_t process, const char *name, CgroupHome *home, Error *err) MUST_CHECK;

// Whether a file of a cgroup, such as cgroup.controllers, has this word.
bool cgroup_lists(int folder, const char *file, const char *word);
