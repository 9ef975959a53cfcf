#include "jail/kernel/id_maps.h"

#include "jail/base/fd.h"
#include "jail/kernel/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const unsigned UNUSED_PLACE_ID = UINT32_MAX - 3, CALLER_ID = UINT32_MAX - 2;

static void add_line(Buffer *map, unsigned inside, unsigned outside, unsigned count) {
    if (count)
        buffer_printf(map, "%u %u %u\n", inside, outside, count);
}

static void make_map(const Identity *ids, bool groups, bool for_owner, Buffer *map) {
    unsigned own = groups ? ids->gid : ids->uid, range = groups ? ids->range_gid : ids->range_uid;
    add_line(map, own, groups ? ids->host_gid : ids->host_uid, 1);
    if (ids->mode != IDS_RANGE)
        return;
    add_line(map, 0, range, own < ID_RANGE_SIZE ? own : ID_RANGE_SIZE);
    if (own < ID_RANGE_SIZE) {
        add_line(map, own + 1, range + own + 1, ID_RANGE_SIZE - own - 1);
        add_line(map, UNUSED_PLACE_ID, range + own, for_owner);
    }
    add_line(map, CALLER_ID, groups ? getegid() : geteuid(),
             for_owner && identity_leaves_root(ids));
}

int id_maps_open_process(pid_t pid) {
    char path[32] = "/proc/self";
    if (pid)
        (void)snprintf(path, sizeof path, "/proc/%d", pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

// Starts newuidmap or newgidmap, whose arguments are the words of the map. Returns -1 with errno.
static pid_t start_helper(bool groups, pid_t child, const Buffer *map, int output) {
    AUTO_ARENA Arena arena = {0};
    const char *program = id_range_helper(groups);
    errno = ENOENT;
    if (!program)
        return -1;
    Strings argv = {0};
    strings_add(&arena, &argv, program);
    char *rest = arena_printf(&arena, "%d %s", child, buffer_text(map));
    for (const char *word; (word = strtok_r(rest, " \n", &rest));)
        strings_add(&arena, &argv, word);
    posix_spawn_file_actions_t actions;
    pid_t helper = -1;
    int code = posix_spawn_file_actions_init(&actions);
    for (int fd = STDOUT_FILENO; !code && fd <= STDERR_FILENO; fd++)
        code = posix_spawn_file_actions_adddup2(&actions, output, fd);
    if (!code)
        code = posix_spawn(&helper, program, &actions, NULL, argv.items, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    errno = code;
    return code ? -1 : helper;
}

static bool has_map(int proc, const char *name) {
    AUTO_BUFFER Buffer map = {0};
    return buffer_read_file(&map, proc, name, 1 << 16) == 0 && map.length;
}

// Both helpers run at once. The maps tell whether they succeeded, because a caller that ignores
// SIGCHLD gets no exit status.
static int run_helpers(int proc, pid_t child, const Buffer maps[2], Error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot run newuidmap");
    AUTO_CLOSE int output = ends[0];
    pid_t helpers[2] = {start_helper(false, child, &maps[0], ends[1]), -1};
    if (helpers[0] > 0)
        helpers[1] = start_helper(true, child, &maps[1], ends[1]);
    fd_close(&ends[1]);
    if (helpers[1] < 0)
        error_set_errno(err, "cannot run %s", helpers[0] < 0 ? "newuidmap" : "newgidmap");
    for (size_t i = 0; i < COUNT(helpers); i++)
        if (helpers[i] > 0)
            TEMP_FAILURE_RETRY(waitpid(helpers[i], NULL, 0));
    if (helpers[1] < 0)
        return -1;
    if (has_map(proc, "uid_map") && has_map(proc, "gid_map"))
        return 0;
    char said[512] = "";
    (void)!fd_read(output, said, sizeof said - 1);
    said[strcspn(said, "\n")] = '\0';
    return fail(err, EPERM, "cannot map this user's subordinate ids: %s",
                said[0] ? said : "newuidmap or newgidmap failed");
}

static int write_maps(const Identity *ids, pid_t child, bool for_owner, Error *err) {
    AUTO_BUFFER Buffer users = {0};
    AUTO_BUFFER Buffer groups = {0};
    make_map(ids, false, for_owner, &users);
    make_map(ids, true, for_owner, &groups);
    AUTO_CLOSE int proc = id_maps_open_process(child);
    if (proc >= 0 && ids->mapper == MAPPER_HELPER)
        return run_helpers(proc, child, (Buffer[]){users, groups}, err);
    if (proc >= 0 && (child || fd_write_file(proc, "setgroups", "deny") == 0) &&
        fd_write_file(proc, "uid_map", users.data) == 0 &&
        fd_write_file(proc, "gid_map", groups.data) == 0)
        return 0;
    error_set_errno(err, "cannot map the jail's user and group");
    namespaces_explain(err);
    return -1;
}

int id_maps_write(const Identity *ids, pid_t child, Error *err) {
    return write_maps(ids, child, false, err);
}

int id_maps_write_for_owner(const Identity *ids, pid_t child, Error *err) {
    return write_maps(ids, child, true, err);
}
