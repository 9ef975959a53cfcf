// Project quotas, as ext4 and XFS have them. Only the machine's root can set one, and no process in
// a user namespace can move a file out of its project.
#pragma once

#include "jail/base/error.h"

#include <stdint.h>

typedef struct {
    uint64_t bytes, inodes;
} QuotaFigures;

typedef struct {
    int folder; // any open folder on the file system
    uint32_t id;
} Project;

// NULL if the caller can set project quotas on the folder's file system, and it enforces them.
// Otherwise the reason.
const char *quota_lack(int folder);

// The project that is noted on `folder`. If there is none, this picks an unused one and notes it.
// The folder itself stays outside of it.
int quota_claim(int folder, Project *project, Error *err) MUST_CHECK;
// Lifts the limits of the project that is noted on `folder`, if there is one.
void quota_release(int folder);

// XFS charges a growing file for up to twice its size, and a deleted one for a moment longer. This
// has it give that back. Other file systems ignore it.
void quota_trim(const Project *project);

// Both return -1 with errno. A limit of 0 is none.
int quota_usage(const Project *project, QuotaFigures *used) MUST_CHECK;
int quota_set(const Project *project, QuotaFigures limits) MUST_CHECK;

// Puts the folder at `path` and all in it into the project, which its new files then inherit. No
// jail may be using it. The walk is made once: a folder that is done is marked.
int quota_adopt(const Project *project, const char *path, Error *err) MUST_CHECK;
