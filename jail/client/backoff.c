#include "jail/client/backoff.h"

#include "jail/base/loop.h"

#include <unistd.h>

enum { LIMIT_MS = 60000, FIRST_PAUSE_US = 500, LONGEST_PAUSE_US = 50000 };

bool backoff_wait(Backoff *backoff) {
    if (!backoff->deadline)
        *backoff = (Backoff){clock_ms() + LIMIT_MS, FIRST_PAUSE_US};
    if (clock_ms() > backoff->deadline)
        return false;
    usleep(backoff->pause_us);
    if (backoff->pause_us < LONGEST_PAUSE_US)
        backoff->pause_us += backoff->pause_us / 2;
    return true;
}
