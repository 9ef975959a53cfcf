// Giving a jail the files of a snapshot: it is stopped, its parts are replaced as parts.h
// describes, and it is started again if it was running.
#include "jail/snapshot/snapshot.h"

#include "jail/base/fd.h"
#include "jail/client/hold.h"
#include "jail/client/request.h"
#include "jail/image/use.h"
#include "jail/snapshot/copy.h"
#include "jail/snapshot/sweeper.h"
#include "jail/store/disk_usage.h"
#include "jail/store/events.h"
#include "jail/store/last_used.h"
#include "jail/store/parts.h"
#include "jail/store/set_aside.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

// The jail keeps its config, so that a restore never gives back a right that was taken away. That
// makes sense only if this config shows the snapshot's files.
static int check_fit(const Record *present, const Record *saved, const char *tag, Error *err) {
    const char *lost = NULL;
    for (size_t i = 0; i < saved->config->mount_count; i++) {
        const ConfigMount *mount = &saved->config->mounts[i];
        if (config_sets_aside(present->config, mount))
            lost = mount->dst;
    }
    if (!lost)
        return 0;
    AUTO_CLOSE int image = saved->config->message->image ? image_open(saved->config, err) : -1;
    if (saved->config->message->image && image < 0 && err->code == EXDEV) {
        error_prefix(err, "the snapshot \"%s\" does not fit your present ids", tag);
        err->kind = ERROR_CONFIG_DIFFERS;
        return fail_hint(err, "go back to those ids, and restore it with --with-config");
    }
    return fail_as(err, ERROR_CONFIG_DIFFERS, EEXIST,
                   "the jail's config has changed since the snapshot \"%s\", and would not show "
                   "its files in %s; --with-config restores the config too",
                   tag, lost);
}

// A restore that does not make the jail larger is always allowed: it is how a full jail recovers.
static int check_room(const Store *store, const char *tag, uint64_t limit, Error *err) {
    Store snapshot = snapshot_store(store, tag);
    uint64_t present = 0, saved = 0;
    if (limit && (store_measure_parts(store, &present, err) < 0 ||
                  store_measure_parts(&snapshot, &saved, err) < 0 ||
                  (saved > present && store_check_room(store, limit, saved - present, err) < 0)))
        return fail_context(err, "cannot restore the snapshot \"%s\"", tag);
    return 0;
}

// Returns the snapshot's folder, and in `record` what the jail's record is to be. See
// snapshot_open() for `image`.
static int plan_restore(const Store *store, const RestoreOptions *options, Copied *copied,
                        Record *record, int *image, Error *err) {
    Record saved;
    *copied = (Copied){0};
    AUTO_CLOSE int snapshot = snapshot_open(store, options->tag, &copied->info, &saved, image, err);
    if (snapshot < 0 || parts_check_replaceable(store, err) < 0)
        return -1;
    copied->config = saved.config;
    *record = saved;
    if (!options->with_config &&
        (record_read(store, record, err) < 0 || check_fit(record, &saved, options->tag, err) < 0))
        return -1;
    return check_room(store, options->tag, record->config->disk, err) < 0 ? -1 : fd_take(&snapshot);
}

// Comes before the jail is stopped: a mistake in the call must not cost it its processes.
static int check_call(const Store *store, const RestoreOptions *options, Copied *copied,
                      Error *err) {
    Record record;
    AUTO_CLOSE int image = -1;
    AUTO_CLOSE int snapshot = plan_restore(store, options, copied, &record, &image, err);
    return snapshot < 0 ? -1 : 0;
}

// Under the store's lock.
static int replace_files(const Store *store, const RestoreOptions *options, Copied *copied,
                         Error *err) {
    Record record;
    AUTO_CLOSE int pin = store_pin(store, err);
    AUTO_CLOSE int image = -1;
    AUTO_CLOSE int snapshot =
        pin < 0 ? -1 : plan_restore(store, options, copied, &record, &image, err);
    AUTO_DRAFT_FOLDER DraftFolder scratch = DRAFT_FOLDER_NONE;
    AUTO_LOCKS Locks layers = {0};
    if (snapshot < 0 ||
        draft_folder_make(store->arena, store_path(store, STORE_SNAPSHOTS), &scratch, err) < 0 ||
        copy_parts(&(PartsCopy){snapshot, pin, PART_NEW, .scratch = scratch.folder}, err) < 0 ||
        copy_flush(pin, err) < 0 || store_lock_layers(store, true, &layers, err) < 0)
        return -1;
    return parts_replace(store, &record, err);
}

// How the jail was found, and so how it is to be left.
typedef struct {
    bool was_running;
    int owner; // a pidfd, or -1
} Before;

// Returns the store's lock. The hold comes first because it waits for other copies to end, after
// which the jail may be woken. A supervisor that grants none, such as an older one, is stopped too.
static int stop_and_lock(const Store *store, uint64_t grace_ms, Before *before, Error *err) {
    AUTO_HOLD Hold hold = HOLD_NONE;
    if (hold_take(store, &hold, err) < 0 && (hold.lock >= 0 || err->code == ENOENT))
        return -1;
    if (hold.lock >= 0)
        return fd_take(&hold.lock);
    *before = (Before){true, fd_take(&hold.owner)};
    return named_stop_and_lock(store, grace_ms, err);
}

static int restore_stopped(const Store *store, const RestoreOptions *options, Before *before,
                           Copied *copied, Error *err) {
    AUTO_CLOSE int lock = stop_and_lock(store, options->grace_ms, before, err);
    AUTO_CLOSE int mark = lock < 0 ? -1 : store_mark_copying(store);
    if (lock < 0 || parts_tidy(store, err) < 0)
        return -1;
    last_used_touch(store, time(NULL));
    int status = replace_files(store, options, copied, err);
    Error leftover;
    if (parts_tidy(store, &leftover) < 0 && status == 0)
        strings_add(store->arena, &copied->warnings, leftover.text);
    if (status == 0)
        events_add_one(
            store, &(JailEvent){.type = EVENT_SNAPSHOT, .action = "restore", .tag = options->tag});
    return status;
}

// Takes over `owner`.
static int wake(const Store *store, const OpenOptions *options, int owner, Error *err) {
    Stockade__Inspect inspect = STOCKADE__INSPECT__INIT;
    if (owner < 0)
        return named_ask(store, options, &REQUEST(INSPECT, inspect, &inspect), NULL, NULL, err);
    return named_ask(store, options, &EMPTY_REQUEST(OWN, own), &(Fds){.items = {owner}, .count = 1},
                     NULL, err);
}

// Waits until no other restore is under way. That one may have stopped the jail, and only it knows
// whether to start it again and for which owner. Best effort, so that a full disk is no obstacle.
static int wait_for_other_restores(const Store *store) {
    int lock = open(store_path(store, STORE_RESTORE_LOCK), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    (void)TEMP_FAILURE_RETRY(flock(lock, LOCK_EX));
    return lock;
}

// A jail that stays stopped would otherwise tell only when it is next used.
static int check_image(const Store *store, Error *err) {
    Record record;
    AUTO_CLOSE int image = -1;
    return record_read(store, &record, err) < 0 ? 0 : record_open_image(&record, &image, err);
}

int snapshot_restore(const Store *store, const RestoreOptions *options, Copied *copied,
                     Error *err) {
    if (check_call(store, options, copied, err) < 0)
        return -1;
    AUTO_SWEEPER Sweeper sweeper = sweeper_start(store);
    AUTO_CLOSE int turn = wait_for_other_restores(store);
    Before before = {.owner = -1};
    int status = restore_stopped(store, options, &before, copied, err);
    Error failure;
    if (before.was_running && wake(store, options->wake, before.owner, &failure) < 0 && status == 0)
        strings_add(store->arena, &copied->warnings,
                    arena_printf(store->arena, "the jail is restored, but did not start again: %s",
                                 failure.text));
    if (!before.was_running && status == 0 && check_image(store, &failure) < 0)
        strings_add(
            store->arena, &copied->warnings,
            arena_printf(store->arena, "the jail is restored, but cannot start: %s", failure.text));
    return status;
}
