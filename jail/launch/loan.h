// Where a file system cannot be id-mapped, root lends a writable folder to its jail: the folder
// belongs to the jail's host id while jails use it, and goes back with all that they made.
//
// Changing the owner of someone's files would be a harmful surprise, so a folder is lent only if it
// is empty, or was when it was first lent.
#pragma once

#include "jail/plan/plan.h"

typedef struct {
    int folder;  // holds a shared lock, so that the last jail to use it gives it back
    int mailbox; // to the janitor
    gid_t group;
    pid_t janitor;
} Loan;

// Whether the mount is a folder that another jail has on loan, so that this one has to join in.
bool loan_is_running(const PlanIds *ids, const PlanMount *mount);

// Returns 1, or 0 if the folder is not one to lend. Call loan_end() after 1 alone.
int loan_begin(const PlanIds *ids, const PlanMount *mount, Loan *loan, Error *err) MUST_CHECK;
// Should the caller be killed, the loan lasts until the pidfd `init` ends. Call it before the jail
// runs a command.
int loan_outlast(const Loan *loan, int init, Error *err) MUST_CHECK;
void loan_end(Loan *loan);
