#include "jail/store/disk_usage.h"

#include "jail/config/units.h"
#include "jail/kernel/namespaces.h"
#include "jail/kernel/owner.h"
#include "jail/store/snapshots.h"
#include "jail/store/tally.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    const char *folder;
    const char *left_out; // a folder in it, or NULL
    uint64_t bytes, bookkeeping_bytes;
    int error;
} Usage;

static void add_up(Usage *usage) {
    CLEANUP(tally_free) Tally tally;
    struct stat status;
    tally_begin(&tally, usage->folder);
    if (usage->left_out && stat(usage->left_out, &status) == 0)
        inode_map_add(&tally.seen, status.st_dev, status.st_ino, 0);
    while (!tally.error && tally_step(&tally, 256)) {
    }
    *usage =
        (Usage){usage->folder, usage->left_out, tally.bytes, tally.bookkeeping_bytes, tally.error};
}

// A process cannot leave the user namespace that lets it ignore the modes of its own files.
static void add_up_ignoring_modes(Usage *usage) {
    Usage *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return;
    *shared = *usage;
    pid_t child = fork();
    if (child == 0) {
        namespaces_override_own_modes();
        add_up(shared);
        _exit(0);
    }
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    *usage = *shared;
    munmap(shared, sizeof *shared);
}

static int add_up_as_owner(void *usage, Error *err) {
    (void)err;
    add_up(usage);
    return 0;
}

// Most jails have no closed folder, so the cheapest way comes first.
static int measure(const Store *store, const char *left_out, Usage *usage, Error *err) {
    *usage = (Usage){.folder = store->folder, .left_out = left_out};
    add_up(usage);
    if (usage->error == EACCES)
        add_up_ignoring_modes(usage);
    Identity ids;
    if (usage->error == EACCES &&
        (identity_for_image(0, 0, false, &ids, err) < 0 ||
         owner_run_with_result(&ids, add_up_as_owner, usage, sizeof *usage, err) < 0))
        return fail_context(err, "cannot measure %s", store->folder);
    errno = usage->error;
    return errno ? fail_errno(err, "cannot measure %s", store->folder) : 0;
}

int64_t store_disk_usage(const Store *store, uint64_t *counted) {
    Usage usage;
    bool failed = measure(store, NULL, &usage, &(Error){0}) < 0;
    *counted = failed ? 0 : usage.bytes;
    return failed ? -1 : (int64_t)(usage.bytes + usage.bookkeeping_bytes);
}

int store_measure_parts(const Store *store, uint64_t *bytes, Error *err) {
    Usage usage;
    if (measure(store, store_path(store, STORE_SNAPSHOTS), &usage, err) < 0)
        return -1;
    *bytes = usage.bytes;
    return 0;
}

int store_check_room(const Store *store, uint64_t limit, uint64_t more, Error *err) {
    Usage usage;
    if (!limit)
        return 0;
    if (measure(store, NULL, &usage, err) < 0)
        return -1;
    if (usage.bytes <= limit && more <= limit - usage.bytes)
        return 0;
    return fail(err, ENOSPC,
                "%" PRIu64 " KiB more do not fit in the jail's disk limit of %s, of which %" PRIu64
                " KiB are in use",
                more >> 10, units_size_text(limit).text, usage.bytes >> 10);
}
