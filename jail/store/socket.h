// The socket of a named jail's supervisor. Only the same user, outside of any jail, may use it.
#pragma once

#include "jail/store/store.h"

// Under the store's lock. The socket is non-blocking.
int socket_listen(const Store *store, Error *err) MUST_CHECK;
void socket_unlink(const Store *store);
// The next permitted client, non-blocking. -1 with errno, which is EPERM for one that was refused
// and has been told why.
int socket_accept(int listener) MUST_CHECK;
// Tells a client why it is turned away, before any request of it is read.
void socket_refuse(int connection, const Error *err);
// The inode that a client would connect to, or 0 if that is no socket.
ino_t socket_inode(const Store *store);

// The pid at the other end, or 0.
pid_t socket_peer(int connection);
