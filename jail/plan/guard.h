// The mounts that hold commands to the permission rules. They go on top of all the others.
#pragma once

#include "jail/config/permissions.h"

typedef enum {
    GUARD_FOLDER,    // makes a folder in scratch space, for another guard to stand on
    GUARD_HIDE,      // covers it with an empty file or folder
    GUARD_READ_ONLY, // shows it read-only
    GUARD_RESTORE,   // shows it as it would be without rules
    GUARD_LINK,      // repeats a symlink inside a hidden folder
    GUARD_PIN,       // keeps it from being renamed, replaced or removed
} GuardKind;

typedef struct {
    GuardKind kind;
    const char *path; // has no symlink, but perhaps at its end
    const char *link;
    bool is_folder;
    bool in_hidden;     // it needs a place in the empty folder that hides one above it
    bool may_be_absent; // the layer of a staged mount may hide the host's file
    bool absent;        // set by the launch, in init's copy, if it does
    bool passable;      // a hidden folder with such places
} Guard;

typedef struct {
    // The config's rules, and the other paths that a DENY follows its files to. NULL: none.
    const Permissions *rules;
    Guard *items; // a folder comes before what is in it; the pins come last
    size_t count;
    bool seals_root; // a rule denies writing to "/", which a staged image would allow
} Guards;
