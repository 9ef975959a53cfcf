// Starts commands: checks an Exec, makes the streams that the supervisor is to hold, and sends init
// a Spawn that is built afresh. process.c takes it from there.
#pragma once

#include "jail/supervisor/clients.h"

// Serves an `exec`. It may keep `fds`.
void exec_serve(Client *client, Arena *arena, const Stockade__Exec *exec, Fds *fds);
// Serves a `release`.
void exec_release(Client *client, const Stockade__Release *release, Fds *fds);
// Starts the config's command as a managed process, and returns its id.
uint32_t exec_start_main(Server *server);
