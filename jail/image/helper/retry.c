// Exponential backoff with jitter, so that many machines that failed together do not retry
// together.
#include "jail/image/helper/retry.h"

#include "jail/base/loop.h"

#include <sys/random.h>

enum { MAX_TRIES = 6, FIRST_WAIT_MS = 200, MAX_RETRY_AFTER = 60, SLEEP_STEP_MS = 50 };

bool status_is_transient(long status) {
    return status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505);
}

bool network_sleep(const Network *network, uint64_t milliseconds) {
    for (uint64_t end = clock_ms() + milliseconds; !network->cancelled && clock_ms() < end;)
        poll(NULL, 0, SLEEP_STEP_MS);
    return !network->cancelled;
}

int backoff_wait(Backoff *backoff, const Network *network, const Response *response, Error *err) {
    if (!response->transient && !status_is_transient(response->status))
        return -1;
    if (response->retry_after > MAX_RETRY_AFTER)
        return fail_hint(err, "it asks to try again in %ld seconds", response->retry_after);
    if (++backoff->failures >= MAX_TRIES)
        return fail_hint(err, "gave up after %d tries", MAX_TRIES);
    uint16_t jitter = 0;
    (void)!getrandom(&jitter, sizeof jitter, GRND_NONBLOCK);
    uint64_t wait = (uint64_t)FIRST_WAIT_MS << (backoff->failures - 1);
    uint64_t asked = response->retry_after > 0 ? (uint64_t)response->retry_after * 1000 : 0;
    return network_sleep(network, (asked > wait ? asked : wait) + jitter % (wait / 4)) ? 0 : -1;
}
