// A synchronous event loop over poll(), which unlike epoll takes any kind of descriptor.
#pragma once

#include "jail/base/error.h"

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Milliseconds on the monotonic clock; never 0.
uint64_t clock_ms(void);

// Owned by the caller, who may change any field at any time. A watch waits for `events` on `fd`
// (not at all while they are 0 or it is -1) and for `deadline` (unless it is 0).
typedef struct Watch {
    int fd;
    short events;
    uint64_t deadline;                         // in clock_ms(); cleared when it fires
    void (*ready)(void *owner, short revents); // revents is 0 at the deadline
    void *owner;
} Watch;

typedef struct {
    Watch **watches;
    struct pollfd *polled;
    size_t count, capacity;
} Loop;

// Both may be called from a callback. Removing a watch that is not there does nothing.
void loop_add(Loop *loop, Watch *watch);
void loop_remove(Loop *loop, const Watch *watch);
// Waits once, and calls every watch that is ready.
int loop_turn(Loop *loop, Error *err) MUST_CHECK;
void loop_free(Loop *loop);
