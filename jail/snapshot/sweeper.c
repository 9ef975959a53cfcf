// Cleaning up after a snapshot, restore or fork that was killed.
#include "jail/snapshot/sweeper.h"

#include "jail/base/fd.h"
#include "jail/base/janitor.h"
#include "jail/store/parts.h"
#include "jail/store/snapshots.h"
#include "jail/store/trash.h"

#include <fcntl.h>
#include <unistd.h>

typedef struct {
    Store store;
    int lifeline;
} Duty;

static void collect_drafts(const Store *store) {
    trash_collect(store_path(store, STORE_SNAPSHOTS));
    trash_collect(store->jails);
}

// Whoever has the jail's lock instead will tidy its parts, at the latest on its next start.
static void sweep(const void *what) {
    enum { LOCKS_RELEASED_US = 20000 };
    const Duty *duty = what;
    Error ignored;
    char byte = 0;
    (void)!fd_read(duty->lifeline, &byte, 1);
    usleep(LOCKS_RELEASED_US); // a dying process closes its descriptors in no set order
    collect_drafts(&duty->store);
    AUTO_CLOSE int lock = store_lock(&duty->store, false, &ignored);
    if (lock >= 0)
        (void)!parts_tidy(&duty->store, &ignored);
}

Sweeper sweeper_start(const Store *store) {
    int ends[2];
    collect_drafts(store);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return (Sweeper){0, -1};
    AUTO_CLOSE int theirs = ends[0];
    Duty duty = {*store, theirs};
    duty.store.name = arena_strdup(store->arena, store->name); // a janitor erases its arguments
    return (Sweeper){janitor_start(sweep, &duty, theirs), ends[1]};
}

void sweeper_dismiss(Sweeper *sweeper) {
    janitor_dismiss(&sweeper->janitor);
    fd_close(&sweeper->lifeline);
}
