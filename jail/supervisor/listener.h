// The supervisor's socket: taking new connections, also when descriptors have run out.
#pragma once

#include "jail/supervisor/server.h"

int listener_open(Server *server, Error *err) MUST_CHECK;
// Listens anew if the socket's file has been removed or replaced.
void listener_restore(Server *server);
void listener_close(Server *server);
