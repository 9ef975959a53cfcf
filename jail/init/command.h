// Inside the jail: starts a command, signals it, and describes how it ended.
#pragma once

#include "jail/init/disk_ticket.h"
#include "jail/plan/plan.h"
#include "jail/wire/control.h"

// Starts the command in a process group of its own, in the caller's session, which gets the pty if
// there is one. Closes `fds`. Returns its pid after sending Started to `report`, or -1 after
// sending Ended. `namespace` is the commands' user namespace, or -1. It opens `disk`.
pid_t command_start(const Plan *plan, int namespace, const Stockade__Request *request, Fds *fds,
                    int report, DiskTicket *disk);

// Sends a signal as the command's caller would expect it to arrive.
void command_signal(pid_t command, int signal);

// Fills `ended` from a wait status.
void command_set_status(Stockade__Ended *ended, int status);
void command_add_usage(Stockade__Ended *ended, const struct rusage *usage);

// Sets `err` from the errno of a failed fork.
void command_explain_fork(Error *err);
