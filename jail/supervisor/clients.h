// The supervisor's connections. It never waits for a client: one that cannot take an answer is
// closed.
#pragma once

#include "jail/supervisor/server.h"

void clients_accept(void *owner, short revents);
// Passes one of init's events to the client of its job, if there is one.
void clients_deliver(Server *server, Arena *arena, Stockade__Event *event, const Fds *fds);
// Ends a job whose event could not be taken, and tells its client errno.
void clients_refuse(Server *server, uint32_t job);
// Tells those whose command has not started why it never will.
void clients_fail(const Server *server, const Error *err);
// Closes those that have asked for nothing yet, or all of them.
void clients_close(Server *server, bool all);

// Stops taking clients, and asks init to end the jail.
void server_stop(Server *server, uint64_t grace_ms);
