#include "jail/stage/git/tool.h"

#include "jail/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_OUTPUT_BYTES = 512 << 20, MOST_ERROR_BYTES = 4096 };

// The two sides are passed to `stockade run` as descriptors, so that no path has to be quoted. They
// are mounted as agent folders, because in a jail that root starts only those are id-mapped, which
// makes root-only files readable.
enum { HOST_FD = 3, LAYER_FD = 4 };
static const char config[] = "uploads { src: \"/proc/self/fd/3\" dst: \"/host\" }"
                             "skills { src: \"/proc/self/fd/4\" dst: \"/layer\" }"
                             "limits { timeout: \"10m\" scratch: \"2G\" }"
                             "rlimits { data_size: \"8G\" }";

// The start of every script. Its arguments are the path, the object format and the shallow side.
// Commit graphs, multi-pack indexes and bitmaps are off, because the jail could have forged them.
static const char prelude[] =
    "command -v git >/dev/null || { echo 'git is not installed in a system folder' >&2; exit 1; }\n"
    "exec 3>&2 2>/tmp/errors\n"
    "trap '[ $? = 0 ] || tail -n 2 /tmp/errors | head -c 600 >&3' EXIT\n"
    "export GIT_DIR=/tmp/git GIT_CONFIG_NOSYSTEM=1 GIT_NO_REPLACE_OBJECTS=1\n"
    "mkdir -p /tmp/git/objects/info /tmp/git/objects/pack /tmp/git/refs; cd /tmp/git\n"
    "ln -s \"/host/$1\" /tmp/host; ln -s \"/layer/$1\" /tmp/layer\n"
    "echo 'ref: refs/heads/none' >HEAD\n"
    "printf '%s\\n' '[core]' repositoryFormatVersion=1 bare=true commitGraph=false \\\n"
    "  multiPackIndex=false splitIndex=false '[pack]' useBitmaps=false \\\n"
    "  '[extensions]' \"objectFormat=$2\" >config\n"
    "[ ! -f \"/tmp/$3/shallow\" ] || cp \"/tmp/$3/shallow\" .\n"
    "shift 3\n"
    "use() {\n"
    "  for side; do [ ! -d /tmp/$side/objects ] || echo /tmp/$side/objects; done \\\n"
    "    >objects/info/alternates\n"
    "}\n";

static char **command_line(Arena *arena, const GitTool *tool, const GitCall *call) {
    Strings argv = {0};
    const char *head[] = {"stockade", "run", "--set", config};
    for (size_t i = 0; i < COUNT(head); i++)
        strings_add(arena, &argv, head[i]);
    for (size_t i = 0; i < tool->borrowed.count; i++) {
        strings_add(arena, &argv, "--ro");
        strings_add(arena, &argv, tool->borrowed.items[i]);
    }
    const char *tail[] = {"--",
                          "sh",
                          "-ec",
                          arena_printf(arena, "%s%s", prelude, call->script),
                          "stockade-git",
                          tool->path,
                          tool->sha256 ? "sha256" : "sha1",
                          tool->shallow_side,
                          call->argument,
                          call->second};
    for (size_t i = 0; i < COUNT(tail) && tail[i]; i++)
        strings_add(arena, &argv, tail[i]);
    return argv.items;
}

// `fds` become the child's 0 to LAYER_FD. Returns its pid, or -1 with errno.
static pid_t spawn(char **argv, const int *fds) {
    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    int moved[LAYER_FD + 1];
    int code = posix_spawn_file_actions_init(&actions);
    // Duplicate to higher numbers first, so that no dup2() overwrites a descriptor that a later one
    // needs.
    for (int fd = 0; fd <= LAYER_FD; fd++) {
        moved[fd] = fcntl(fds[fd], F_DUPFD_CLOEXEC, LAYER_FD + 1);
        if (!code)
            code =
                moved[fd] < 0 ? errno : posix_spawn_file_actions_adddup2(&actions, moved[fd], fd);
    }
    pid_t child = -1;
    if (!code)
        code = posix_spawn(&child, "/proc/self/exe", &actions, NULL, argv, environ);
    for (int fd = 0; fd <= LAYER_FD; fd++)
        fd_close(&moved[fd]);
    errno = code;
    return code ? -1 : child;
}

static int explain_failure(int errors, int status, Error *err) {
    AUTO_BUFFER Buffer text = {0};
    if (lseek(errors, 0, SEEK_SET) == 0)
        (void)!buffer_read_fd(&text, errors, MOST_ERROR_BYTES);
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] == '\n')
            text.data[i] = i + 1 < text.length ? ' ' : '\0';
    if (text.length)
        return fail(err, EIO, "%s", text.data);
    return fail(err, EIO, "git ended with status %d",
                WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status));
}

int git_run(const GitTool *tool, const GitCall *call, Error *err) {
    AUTO_ARENA Arena arena = {0};
    AUTO_CLOSE int input = memfd_create("git-input", MFD_CLOEXEC);
    AUTO_CLOSE int errors = memfd_create("git-errors", MFD_CLOEXEC);
    int ends[2] = {-1, -1};
    if (input < 0 || errors < 0 ||
        (call->input && fd_write_all(input, call->input->data, call->input->length) < 0) ||
        lseek(input, 0, SEEK_SET) < 0 || (call->output && pipe2(ends, O_CLOEXEC) < 0))
        return fail_errno(err, "cannot prepare to run git");
    AUTO_CLOSE int output = ends[0];
    const int fds[] = {input, call->output ? ends[1] : call->output_fd,
                       errors, [HOST_FD] = tool->layer->host, [LAYER_FD] = tool->layer->upper};
    pid_t child = spawn(command_line(&arena, tool, call), fds);
    fd_close(&ends[1]);
    if (child < 0)
        return fail_errno(err, "cannot start a jail for git");
    bool unread = call->output && buffer_read_fd(call->output, output, MOST_OUTPUT_BYTES) < 0;
    if (unread) {
        error_set_errno(err, "cannot take git's output");
        kill(child, SIGKILL);
    }
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return fail_errno(err, "cannot wait for git");
    if (unread)
        return -1;
    return status ? explain_failure(errors, status, err) : 0;
}

int git_is_ancestor(const GitTool *tool, const char *older, const char *newer, Error *err) {
    AUTO_BUFFER Buffer answer = {0};
    // If either id is missing or is not a commit, the answer is no. git says no with status 1.
    const char *script =
        "use host layer\n"
        "status=0; git merge-base --is-ancestor \"$1\" \"$2\" || status=$?\n"
        "case $status in 0) echo yes; exit;; 1) exit 0;; esac\n"
        "for id; do git rev-parse -q --verify \"$id^{commit}\" >/dev/null || exit 0; done\n"
        "exit $status";
    if (git_run(tool, &(GitCall){script, older, newer, .output = &answer}, err) < 0)
        return -1;
    return answer.length > 0;
}
