#include "jail/base/loop.h"

#include "jail/base/memory.h"

#include <errno.h>
#include <limits.h>
#include <time.h>

uint64_t clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000 + 1;
}

void loop_add(Loop *loop, Watch *watch) {
    if (loop->count == loop->capacity) {
        loop->capacity = loop->capacity ? loop->capacity * 2 : 16;
        loop->watches = xrealloc(loop->watches, loop->capacity * sizeof(Watch *));
        loop->polled = xrealloc(loop->polled, loop->capacity * sizeof *loop->polled);
    }
    loop->watches[loop->count++] = watch;
}

void loop_remove(Loop *loop, const Watch *watch) {
    for (size_t i = 0; i < loop->count; i++)
        if (loop->watches[i] == watch)
            loop->watches[i] = NULL;
}

// Drops removed watches, and returns poll()'s timeout.
static int prepare(Loop *loop) {
    size_t kept = 0;
    uint64_t earliest = UINT64_MAX;
    for (size_t i = 0; i < loop->count; i++) {
        Watch *watch = loop->watches[i];
        if (!watch)
            continue;
        loop->watches[kept++] = watch;
        if (watch->deadline && watch->deadline < earliest)
            earliest = watch->deadline;
    }
    loop->count = kept;
    if (earliest == UINT64_MAX)
        return -1;
    uint64_t now = clock_ms();
    if (earliest <= now)
        return 0;
    return earliest - now > INT_MAX ? INT_MAX : (int)(earliest - now);
}

static bool is_polled(const Watch *watch) {
    return watch->events && watch->fd >= 0;
}

// Leaves each watch's result at its own index in `polled`. poll() refuses more entries than the
// process may have descriptors, even unused ones, so it gets only those in use.
static int poll_watches(Loop *loop, int timeout) {
    size_t used = 0;
    for (size_t i = 0; i < loop->count; i++)
        if (is_polled(loop->watches[i]))
            loop->polled[used++] =
                (struct pollfd){.fd = loop->watches[i]->fd, .events = loop->watches[i]->events};
    if (poll(loop->polled, used, timeout) < 0)
        return -1;
    for (size_t i = loop->count; i--;)
        loop->polled[i] =
            is_polled(loop->watches[i]) ? loop->polled[--used] : (struct pollfd){.fd = -1};
    return 0;
}

int loop_turn(Loop *loop, Error *err) {
    int timeout = prepare(loop);
    size_t count = loop->count;
    if (poll_watches(loop, timeout) < 0)
        return errno == EINTR ? 0 : fail_errno(err, "cannot wait for events");
    uint64_t now = timeout < 0 ? 0 : clock_ms();
    for (size_t i = 0; i < count; i++) {
        Watch *watch = loop->watches[i];
        // An earlier callback may have changed this watch.
        if (watch && loop->polled[i].revents && watch->events && watch->fd == loop->polled[i].fd)
            watch->ready(watch->owner, loop->polled[i].revents);
        // A descriptor that is always ready must not put off the deadline.
        watch = loop->watches[i];
        if (watch && watch->deadline && watch->deadline <= now) {
            watch->deadline = 0;
            watch->ready(watch->owner, 0);
        }
    }
    return 0;
}

void loop_free(Loop *loop) {
    free(loop->watches);
    free(loop->polled);
    *loop = (Loop){0};
}
