#include "jail/client/backoff.h"

#include "jail/base/loop.h"

enum { LONGEST_PAUSE_MS = 50 };

uint64_t backoff_next(Backoff *backoff, uint64_t limit_ms) {
    uint64_t now = clock_ms();
    if (!backoff->began_ms)
        backoff->began_ms = now;
    if (now - backoff->began_ms > limit_ms)
        return 0;
    if (backoff->pause_ms < LONGEST_PAUSE_MS)
        backoff->pause_ms += 1 + backoff->pause_ms / 3;
    return now + backoff->pause_ms;
}
