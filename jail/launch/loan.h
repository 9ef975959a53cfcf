// A loan is the fallback for a jail that root starts on a file system without id-mapped mounts. The
// writable folder is chowned to the jail's host id while jails use it. When the last of them ends,
// the folder and everything in it is chowned back to root.
//
// Changing the owner of someone's files would be a harmful surprise, so a folder is lent only if it
// is empty, or was empty when it was first lent.
#pragma once

#include "jail/plan/plan.h"

typedef struct {
    int folder;  // holds a shared flock, by which a jail can tell that it is the last user
    int mailbox; // socket for passing descriptors to the janitor
    gid_t group;
    pid_t janitor;
} Loan;

// Whether the mount's folder is on loan to another jail. This jail must then join the loan, or the
// folder would go back to root while still in use.
bool loan_is_running(const Identity *ids, const PlanMount *mount);

// Starts or joins a loan. Returns 1 on success, 0 if the folder does not qualify, and -1 on error.
// Call loan_end() only after a return of 1.
int loan_begin(const Identity *ids, const PlanMount *mount, Loan *loan, Error *err) MUST_CHECK;
// Gives the janitor `init`, a pidfd of the jail's init. If the caller is killed, the janitor then
// waits for the jail to die before it ends the loan. Call this before the jail runs a command.
int loan_outlast(const Loan *loan, int init, Error *err) MUST_CHECK;
void loan_end(Loan *loan);
