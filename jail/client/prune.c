#include "jail/client/prune.h"

#include "jail/base/fd.h"
#include "jail/client/backoff.h"
#include "jail/client/request.h"
#include "jail/store/last_used.h"
#include "jail/store/record.h"

#include <errno.h>
#include <unistd.h>

enum { STOP_LIMIT_MS = 10000 };

static int check_unused(const Store *store, int64_t since, Error *err) {
    Record record;
    if (record_read(store, &record, err) < 0)
        return -1;
    int64_t last_used = last_used_read(store);
    if (!last_used)
        return fail(err, EIO, "the time of its last use cannot be read");
    return last_used > since ? fail(err, EAGAIN, "the jail is in use") : 0;
}

// The supervisor decides, because only it can tell that no call has just begun. Unlike `stop`,
// this never kills one that does not answer. If none is there, it succeeds.
static int stop_if_unused(const Store *store, int64_t since, bool dry_run, Error *err) {
    Stockade__Stop stop = STOCKADE__STOP__INIT;
    PROTO_SET(&stop, if_unused_since, since);
    PROTO_SET(&stop, dry_run, dry_run);
    Stockade__ClientRequest request = REQUEST(STOP, stop, &stop);
    if (named_ask(store, NULL, &request, NULL, NULL, err) == 0 || err->kind == ERROR_NOT_RUNNING ||
        err->code == EPIPE || err->code == ECONNRESET)
        return 0;
    if (err->code != ENOENT)
        err->code = EAGAIN;
    return -1;
}

static int wait_for_lock(const Store *store, int64_t since, Error *err) {
    for (Backoff backoff = {0};;) {
        int lock = store_lock(store, false, err);
        if (lock >= 0 || err->code != EAGAIN)
            return lock;
        // Ask on every try, so that we stop waiting if another call has woken the jail meanwhile.
        if (stop_if_unused(store, since, false, err) < 0)
            return -1;
        uint64_t next = backoff_next(&backoff, STOP_LIMIT_MS), now = clock_ms();
        if (!next)
            return fail(err, EAGAIN, "another process holds its lock");
        usleep(next > now ? (useconds_t)(next - now) * 1000 : 0);
    }
}

int named_prune(const Store *store, int64_t since, bool dry_run, Error *err) {
    // A jail under review is not even stopped.
    if (store_remove_unreviewed(store, true, err) < 0)
        return -1;
    if (dry_run)
        return store_is_locked(store) && stop_if_unused(store, since, true, err) < 0
                   ? -1
                   : check_unused(store, since, err);
    // Nobody can wake the jail while this is held, so what is checked next stays true.
    AUTO_CLOSE int lock = wait_for_lock(store, since, err);
    if (lock < 0 || check_unused(store, since, err) < 0)
        return -1;
    return store_remove_unreviewed(store, false, err);
}
