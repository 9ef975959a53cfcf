#include "jail/init/user.h"

#include "jail/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

// The jail can put anything in the file's place: a FIFO, or a symlink to what /proc shows only to
// init and the keepers.
static int read_accounts(const char *path, Buffer *text, Error *err) {
    struct stat status;
    struct statfs system;
    AUTO_CLOSE int file = open(path, O_PATH | O_CLOEXEC);
    if (file < 0 && errno == ENOENT)
        return 0;
    if (file < 0 || fstat(file, &status) < 0 || fstatfs(file, &system) < 0)
        return fail_errno(err, "cannot read the jail's %s", path);
    if (!S_ISREG(status.st_mode) || system.f_type == PROC_SUPER_MAGIC)
        return fail(err, EINVAL, "the jail's %s is not an ordinary file", path);
    // O_NONBLOCK, or else a lease on the file would hold up the open.
    AUTO_CLOSE int reader = open(fd_path(file).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (reader < 0 || buffer_read_fd(text, reader, ACCOUNTS_MAX_FILE_SIZE) < 0)
        return fail_errno(err, "cannot read the jail's %s", path);
    return 0;
}

static int look_up(Arena *arena, const char *user, Account *account, Error *err) {
    AUTO_BUFFER Buffer passwd = {0};
    AUTO_BUFFER Buffer group = {0};
    if (read_accounts("/etc/passwd", &passwd, err) < 0 ||
        read_accounts("/etc/group", &group, err) < 0)
        return -1;
    return account_find(arena, "jail", buffer_text(&passwd), buffer_text(&group), user, account,
                        err);
}

// setgroups() refuses the whole list for one group that the jail has no id for.
static void drop_unknown_groups(const Identity *ids, Account *account) {
    size_t kept = 0;
    for (size_t i = 0; i < account->group_count; i++)
        if (identity_has_gid(ids, account->groups[i]))
            account->groups[kept++] = account->groups[i];
    account->group_count = kept;
}

// The jail's own user has its account's groups, unless it was given as USER:GROUP. If the account
// is broken or has changed, it has only its own group, so that a command can still run to mend
// that.
static void choose_own(Arena *arena, const Plan *plan, Account *account) {
    const Identity *ids = &plan->ids;
    Error ignored;
    if (ids->mode == IDS_RANGE && !plan->config->image.names_group &&
        look_up(arena, arena_printf(arena, "%u", ids->uid), account, &ignored) == 0 &&
        account->gid == ids->gid)
        return;
    *account = (Account){.uid = ids->uid, .gid = ids->gid};
    ARENA_PUSH(arena, account->groups, account->group_count, ids->gid);
}

static int refuse_ids(const Plan *plan, const char *user, Error *err) {
    const Identity *ids = &plan->ids;
    if (ids->mode == IDS_RANGE)
        return fail(err, EINVAL, "cannot run as %s: the jail has only the ids below %d", user,
                    ID_RANGE_SIZE - (ids->uid >= ID_RANGE_SIZE));
    error_set(err, EPERM, "cannot run as %s: the jail has only the user %u:%u", user, ids->uid,
              ids->gid);
    return fail_hint(err, "%s",
                     ids->why_faked ? ids->why_faked
                                    : "other users need an image, without `unprivileged`");
}

int user_choose(Arena *arena, const Plan *plan, const char *user, Account *account, Error *err) {
    const Identity *ids = &plan->ids;
    if (!user)
        choose_own(arena, plan, account);
    else if (look_up(arena, user, account, err) < 0)
        return -1;
    if (!identity_has_uid(ids, account->uid) || !identity_has_gid(ids, account->gid))
        return refuse_ids(plan, user, err);
    drop_unknown_groups(ids, account);
    return 0;
}

Strings user_variables(Arena *arena, const Account *account) {
    Strings env = {0};
    strings_add(arena, &env, arena_printf(arena, "HOME=%s", account->home));
    if (account->name) {
        strings_add(arena, &env, arena_printf(arena, "USER=%s", account->name));
        strings_add(arena, &env, arena_printf(arena, "LOGNAME=%s", account->name));
    }
    return env;
}
