#include "jail/client/patience.h"

#include "jail/base/loop.h"

#include <unistd.h>

enum { LIMIT_MS = 60000, FIRST_PAUSE_US = 500, LONGEST_PAUSE_US = 50000 };

bool patience_wait(Patience *patience) {
    if (!patience->deadline)
        *patience = (Patience){clock_ms() + LIMIT_MS, FIRST_PAUSE_US};
    if (clock_ms() > patience->deadline)
        return false;
    usleep(patience->pause_us);
    if (patience->pause_us < LONGEST_PAUSE_US)
        patience->pause_us += patience->pause_us / 2;
    return true;
}
