#include "jail/client/start.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/client/backoff.h"
#include "jail/client/request.h"
#include "jail/client/stop.h"
#include "jail/client/wake.h"
#include "jail/launch/planning.h"
#include "jail/store/socket.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MAX_TRIES = 20 };

// One of the two descriptors is set.
typedef struct {
    int connection, lock;
    bool created;
    Record replaced; // has a config if the claim has put another in its place
} Claim;

// Planning here, where the config still knows its files and lines, gives the better errors, and
// gives them before anything is created.
static int check_config(const Store *store, const Config *wanted, Error *err) {
    const char *own = host_path(store->arena, store->folder).real;
    for (size_t i = 0; i < wanted->mount_count; i++) {
        const ConfigMount *mount = &wanted->mounts[i];
        if (mount->src && path_below(own, host_path(store->arena, mount->src).real))
            return config_fail(wanted, &mount->message->src, err,
                               "%s is inside the jail's own folder, which `rm` deletes",
                               mount->src);
    }
    Plan plan;
    return launch_plan(store->arena, wanted, &plan, err);
}

// Returns 1 if the record has to be written, and fills it in.
static int needs_writing(const Store *store, const OpenOptions *options, Record *record,
                         Claim *claim, Error *err) {
    bool is_new = claim->created = record_read(store, record, err) < 0;
    claim->replaced = (Record){0};
    if (is_new && (err->code != ENOENT || !options->config))
        return -1;
    if (!is_new && (!options->exact || record_compare(store, record, options->config, err) == 0))
        return 0;
    if (!is_new && !options->replace)
        return -1;
    if (!is_new)
        claim->replaced = *record;
    *record = (Record){store->name, is_new ? time(NULL) : record->created_at, options->config};
    return check_config(store, options->config, err) < 0 ? -1 : 1;
}

static int try_claim(const Store *store, const OpenOptions *options, bool take_over, Claim *claim,
                     Error *err) {
    Record record;
    *claim = (Claim){.connection = -1, .lock = -1};
    // Connecting comes first, so that the record read next is not older than the supervisor's.
    AUTO_CLOSE int connection = socket_connect(store, err);
    if (connection < 0 && err->code != ECONNREFUSED)
        return -1;
    int writing =
        connection >= 0 && !options->exact ? 0 : needs_writing(store, options, &record, claim, err);
    if (writing < 0)
        return -1;
    if (connection >= 0 && !writing && !take_over) {
        claim->connection = fd_take(&connection);
        return 0;
    }
    if (connection >= 0 && !claim->created && named_halt(connection, STOP_GRACE_MS, err) < 0)
        return -1;
    AUTO_CLOSE int lock = store_lock(store, options->config, err);
    if (lock < 0 || (writing = needs_writing(store, options, &record, claim, err)) < 0)
        return -1;
    if (writing && record_write(store, &record, err) < 0) {
        if (claim->created)
            record_withdraw(store);
        return -1;
    }
    claim->lock = fd_take(&lock);
    return 0;
}

static int claim_jail(const Store *store, const OpenOptions *options, bool take_over, Claim *claim,
                      Error *err) {
    Backoff backoff = {0};
    while (try_claim(store, options, take_over, claim, err) < 0)
        if (err->code != EAGAIN || !backoff_wait(&backoff))
            return -1;
    return 0;
}

// A config that never came up leaves no trace. The caller holds the lock.
static void undo_writing(const Store *store, const Claim *claim, Error *err) {
    Error failure;
    if (claim->created)
        record_withdraw(store);
    else if (claim->replaced.config && record_write(store, &claim->replaced, &failure) < 0)
        error_suffix(err, "the earlier config is lost: %s", failure.text);
    else if (claim->replaced.config)
        error_suffix(err, "the jail is stopped, and keeps its earlier config");
}

// The jail is up, but its command is not. Returns -1.
static int undo_start(const Store *store, const Claim *claim, Error *err) {
    Error ignored;
    AUTO_CLOSE int lock =
        claim->created || claim->replaced.config ? named_stop_and_lock(store, 0, &ignored) : -1;
    if (lock >= 0)
        undo_writing(store, claim, err);
    return -1;
}

static int connect_or_wake(const Store *store, const OpenOptions *options, int *command_exit_code,
                           Error *err) {
    for (Backoff backoff = {0};;) {
        Claim claim;
        if (claim_jail(store, options, false, &claim, err) < 0)
            return -1;
        if (claim.connection >= 0)
            return claim.connection;
        Stockade__Ended *failed = NULL;
        int status = wake_supervisor(store, claim.lock, &failed, err);
        // While the lock is still ours, nobody can have used the jail.
        if (status < 0 && err->code != EAGAIN)
            undo_writing(store, &claim, err);
        close(claim.lock);
        if (status < 0 && err->code != EAGAIN)
            return -1;
        // A jail whose command has gone missing still wakes for an exec, which may repair it.
        if (failed && command_exit_code) {
            *command_exit_code = failed->exit_code;
            error_set(err, ENOEXEC, "%s",
                      failed->error ? failed->error : "the jail's command was killed");
            return undo_start(store, &claim, err);
        }
        int connection = status < 0 ? -1 : socket_connect(store, err);
        if (connection >= 0 || !backoff_wait(&backoff))
            return connection;
    }
}

int named_connect(const Store *store, const OpenOptions *options, Error *err) {
    return connect_or_wake(store, options, NULL, err);
}

int named_use(const Store *store, const OpenOptions *options,
              int (*use)(int connection, void *owner, Error *err), void *owner, Error *err) {
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        AUTO_CLOSE int connection = named_connect(store, options, err);
        if (connection < 0)
            return -1;
        if (use(connection, owner, err) == 0)
            return 0;
        if (err->code != ECONNRESET)
            return -1;
    }
    return fail(err, EPERM, "the jail \"%s\" keeps closing the connection", store->name);
}

static int send_owner(int connection, void *pidfd, Error *err) {
    AUTO_ARENA Arena arena = {0};
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    Stockade__Event *event = NULL;
    PROTO_SET(&request, own, true);
    return named_ask(connection, &arena, &request, &(Fds){.items = {*(int *)pidfd}, .count = 1},
                     &event, err);
}

int named_start(const Store *store, const OpenOptions *options, pid_t owner, int *exit_code,
                Error *err) {
    AUTO_CLOSE int pidfd = owner ? (int)syscall(SYS_pidfd_open, owner, 0) : -1;
    if (owner && pidfd < 0)
        return fail_errno(err, "cannot watch process %d", owner);
    AUTO_CLOSE int connection = connect_or_wake(store, options, exit_code, err);
    if (connection < 0)
        return -1;
    return owner ? named_use(store, options, send_owner, &pidfd, err) : 0;
}

int named_claim(const Store *store, const OpenOptions *options, int *lock, Error *err) {
    Claim claim;
    if (claim_jail(store, options, options->replace, &claim, err) < 0)
        return -1;
    fd_close(&claim.connection);
    *lock = claim.lock;
    return 0;
}
