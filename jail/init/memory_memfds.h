// The memfds that the jail is known to hold open. A file from memfd_create() holds memory without
// being mapped or on any of the jail's mounts, so only a search of descriptors finds it. Each is
// listed once, under the first process that was seen to hold it. Empty ones are not listed.
#pragma once

#include "jail/base/error.h"
#include "jail/base/unforked.h"

#include <stdint.h>
#include <sys/types.h>

typedef struct {
    ino_t inode;
    uint64_t bytes;
    uint64_t seen; // `searches` when it was last seen
    pid_t holder;
    pid_t task; // it is /proc/TASK/fd/FD
    int fd;
} Memfd;

typedef struct {
    Unforked table;       // of Memfd, by inode
    uint64_t searches;    // how many searches of a process's descriptors have begun
    uint64_t found_bytes; // the sum of the files' sizes when they were first listed; it only grows
    uint64_t lost_bytes;  // of files that their holder has closed; another may still hold them
    size_t next_to_check;
} Memfds;

bool memfds_has(const Memfds *memfds, ino_t inode);

// Records that a search has come across `file`.
void memfds_note(Memfds *memfds, Memfd file, Error *first_error);

// Forgets the files of `holder` that were not seen in the search with this number, or later.
// UINT64_MAX forgets them all.
void memfds_forget_unseen(Memfds *memfds, pid_t holder, uint64_t search);

// Reads again the sizes of up to `count` files, in rotation, and forgets those that were closed.
void memfds_check(Memfds *memfds, size_t count, Error *first_error);
