#include "jail/kernel/cgroup_home.h"

#include "jail/base/fd.h"
#include "jail/base/loop.h"
#include "jail/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define CGROUP_ROOT "/sys/fs/cgroup"
enum { SCOPE_WAIT_MS = 20000 };

bool cgroup_lists(int folder, const char *file, const char *word) {
    AUTO_BUFFER Buffer text = {0};
    if (buffer_read_file(&text, folder, file, 4096) < 0 || !text.length)
        return false;
    for (char *rest = text.data, *listed; (listed = strtok_r(rest, " \n", &rest));)
        if (strcmp(listed, word) == 0)
            return true;
    return false;
}

static bool is_cgroup2(const char *path) {
    struct statfs system;
    return statfs(path, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
}

// The folder of the cgroup that a process is in, or NULL.
static const char *folder_of(Arena *arena, pid_t process) {
    AUTO_BUFFER Buffer text = {0};
    buffer_add_byte(&text, '\n');
    if (buffer_read_file(&text, AT_FDCWD, arena_printf(arena, "/proc/%d/cgroup", process),
                         1 << 16) < 0)
        return NULL;
    const char *line = strstr(text.data, "\n0::/");
    if (!line || strncmp(line + 4, "/..", 3) == 0)
        return NULL;
    return path_normalize(
        arena, arena_printf(arena, CGROUP_ROOT "%.*s", (int)strcspn(line + 4, "\n"), line + 4));
}

static bool has_systemd(void) {
    return access("/run/systemd/system", F_OK) == 0;
}

static bool is_marked_delegated(const char *path) {
    char mark = 0;
    return (getxattr(path, "user.delegate", &mark, 1) == 1 ||
            getxattr(path, "trusted.delegate", &mark, 1) == 1) &&
           mark == '1';
}

// Takes the cgroup at `path` as the home if it can enable controllers for its children. Except in
// the root cgroup, the kernel allows that only without member processes, so it may hold none but
// the caller and `process`, which will move out.
static bool try_folder(const char *path, pid_t process, CgroupHome *home) {
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_BUFFER Buffer members = {0};
    if (folder < 0 || !is_cgroup2(path) ||
        faccessat(folder, "cgroup.subtree_control", W_OK, 0) < 0 ||
        buffer_read_file(&members, folder, "cgroup.procs", 1 << 24) < 0)
        return false;
    bool is_root = faccessat(folder, "cgroup.type", F_OK, 0) < 0;
    for (char *at = members.data; !is_root && members.length && at[strspn(at, "\n")];) {
        long member = strtol(at, &at, 10);
        if (member != getpid() && member != process)
            return false;
    }
    home->is_own = !is_root && members.length;
    home->folder = fd_take(&folder);
    return true;
}

// Asks systemd for a delegated scope that holds `process`. This runs busctl because there is no
// D-Bus library to link statically.
static bool request_scope(Arena *arena, pid_t process, const char *unit) {
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    char *env[] = {runtime ? arena_printf(arena, "XDG_RUNTIME_DIR=%s", runtime)
                           : arena_printf(arena, "XDG_RUNTIME_DIR=/run/user/%u", geteuid()),
                   NULL};
    // clang-format off
    char *argv[] = {
        "busctl", geteuid() == 0 ? "--system" : "--user", "call", "org.freedesktop.systemd1",
        "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "StartTransientUnit",
        "ssa(sv)a(sa(sv))", (char *)unit, "fail", "5",
        "Description", "s", "stockade jail",
        "PIDs", "au", "1", arena_printf(arena, "%d", process),
        "Delegate", "b", "true",
        "TasksMax", "t", "18446744073709551615", // the default could be below limits.pids
        "CollectMode", "s", "inactive-or-failed",
        "0", NULL};
    // clang-format on
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&quiet, fd, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_addclosefrom_np(&quiet, STDERR_FILENO + 1);
    pid_t child = 0;
    int status = -1;
    if (posix_spawn(&child, "/usr/bin/busctl", &quiet, NULL, argv, env) == 0 ||
        posix_spawn(&child, "/run/current-system/sw/bin/busctl", &quiet, NULL, argv, env) == 0)
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    posix_spawn_file_actions_destroy(&quiet);
    return status == 0;
}

static bool try_scope(Arena *arena, pid_t process, const char *name, CgroupHome *home) {
    const char *unit = arena_printf(arena, "%s.scope", name);
    if (!request_scope(arena, process, unit))
        return false;
    // systemd moves the process after it has answered, so poll until that has happened.
    for (uint64_t deadline = clock_ms() + SCOPE_WAIT_MS; clock_ms() < deadline; usleep(1000)) {
        AUTO_ARENA Arena scratch = {0};
        const char *path = folder_of(&scratch, process);
        if (!path)
            return false;
        if (strcmp(path_name(path), unit) == 0 && try_folder(path, process, home)) {
            *home = (CgroupHome){.folder = home->folder, .is_scope = true};
            return true;
        }
    }
    return false;
}

// Tries the caller's own cgroup, its parent, and then a new systemd scope. Returns NULL on success,
// or the reason for failure. Under systemd, being writable is not enough: systemd may undo changes
// to a cgroup that it has not delegated.
static const char *find(Arena *arena, pid_t process, const char *name, bool told,
                        CgroupHome *home) {
    const char *own = is_cgroup2(CGROUP_ROOT) ? folder_of(arena, getpid()) : NULL;
    if (!own)
        return "cgroup v2 is not mounted at " CGROUP_ROOT;
    bool systemd = has_systemd();
    if ((told || !systemd || is_marked_delegated(own)) && try_folder(own, process, home))
        return NULL;
    const char *parent = path_parent(arena, own);
    if ((is_marked_delegated(parent) || (!systemd && strcmp(parent, CGROUP_ROOT) == 0)) &&
        try_folder(parent, process, home))
        return NULL;
    if (!systemd)
        return "no cgroup is delegated, and there is no systemd to ask for one";
    return try_scope(arena, process, name, home)
               ? NULL
               : "no cgroup is delegated, and systemd did not give one";
}

int cgroup_find_home(pid_t process, const char *name, CgroupHome *home, Error *err) {
    AUTO_ARENA Arena arena = {0};
    const char *setting = getenv("STOCKADE_CGROUP");
    bool told = setting && strcmp(setting, "self") == 0;
    *home = (CgroupHome){.folder = -1};
    if (!setting || !setting[0] || told) {
        const char *lack = find(&arena, process, name, told, home);
        home->lack = lack;
    } else if (strcmp(setting, "none") == 0) {
        home->lack = "STOCKADE_CGROUP is none";
    } else if (setting[0] != '/' || !try_folder(setting, process, home)) {
        return fail(
            err, EINVAL,
            "STOCKADE_CGROUP is \"%s\", and must be \"none\", \"self\", or the absolute path "
            "of a cgroup v2 that you can write to and that holds no process",
            setting);
    }
    return 0;
}
