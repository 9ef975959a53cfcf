#include "jail/init/program.h"

#include "jail/base/fd.h"
#include "jail/base/string_map.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

// Fills the program's `env`. A repeated variable keeps its first position and takes its last value.
static void merge_variables(Arena *arena, const Stockade__Spawn *spawn, const Strings *defaults,
                            bool has_terminal, Program *program) {
    StringMap places = {0};
    char **end = program->env;
    if (has_terminal) {
        *end = "TERM=xterm-256color";
        string_map_put(arena, &places, "TERM", strlen("TERM"), end++);
    }
    for (size_t i = 0; i < defaults->count + spawn->n_env; i++) {
        char *pair = i < defaults->count ? defaults->items[i] : spawn->env[i - defaults->count];
        size_t length = strcspn(pair, "=");
        char **place = string_map_get(&places, pair, length);
        if (!place)
            string_map_put(arena, &places, pair, length, place = end++);
        *place = pair;
        if (strncmp(pair, "PATH=", strlen("PATH=")) == 0)
            program->search_path = pair + strlen("PATH=");
    }
}

Program program_prepare(Arena *arena, const Stockade__Spawn *spawn, const Strings *defaults,
                        bool has_terminal) {
    Program program = {
        .argv = (char **)arena_alloc(arena, (spawn->n_argv + 3) * sizeof(char *)) + 1,
        .env = arena_alloc(arena, (defaults->count + spawn->n_env + 2) * sizeof(char *)),
        .search_path = "/usr/bin:/bin",
    };
    for (size_t i = 0; i < spawn->n_argv; i++)
        program.argv[i] = spawn->argv[i];
    if (!spawn->n_argv)
        program.argv[0] = access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
    merge_variables(arena, spawn, defaults, has_terminal, &program);
    return program;
}

// Reads the start of a file as text. Returns whether it is text.
static bool read_head(const char *path, char *head, size_t size) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = fd < 0 ? -1 : read(fd, head, size - 1);
    head[length < 0 ? 0 : length] = '\0';
    return length >= 0 && strlen(head) == (size_t)length;
}

static int explain_missing_interpreter(const char *path, Error *err) {
    char head[128];
    read_head(path, head, sizeof head);
    if (strncmp(head, "#!", 2) != 0)
        return fail(err, ENOEXEC, "cannot run %s: its dynamic loader is not in the jail", path);
    const char *interpreter = head + 2 + strspn(head + 2, " \t");
    int length = (int)strcspn(interpreter, " \t\r\n");
    if (interpreter[length] == '\r')
        return fail(err, ENOEXEC, "cannot run %s: its #! line ends in a carriage return (CRLF)",
                    path);
    return fail(err, ENOEXEC, "cannot run %s: its interpreter %.*s is not in the jail", path,
                length, interpreter);
}

static const char *why_not_executable(const char *path, mode_t mode) {
    struct statvfs mount;
    if (S_ISDIR(mode))
        return "a directory";
    if (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOEXEC))
        return "on a file system that is mounted noexec";
    return "not executable (Permission denied)";
}

// Fails with the code ENOENT if there is nothing at `path`.
static int try_exec(const Program *program, char *path, Error *err) {
    execve(path, program->argv, program->env);
    int code = errno;
    char head[128];
    struct stat status;
    if (code == ENOEXEC && read_head(path, head, sizeof head)) {
        program->argv[-1] = "/bin/sh";
        program->argv[0] = path;
        execve(program->argv[-1], program->argv - 1, program->env);
    }
    if (code == E2BIG)
        return fail(err, code,
                    "cannot run %s: an argument or variable is over the kernel's limit of 128 KiB, "
                    "or all of them are too long",
                    path);
    if (stat(path, &status) < 0 &&
        (code != EACCES || (path != program->argv[0] && !program->file))) {
        err->code = ENOENT;
        return -1;
    }
    if (code == ENOENT)
        return explain_missing_interpreter(path, err);
    if (code == EACCES && access(path, R_OK) == 0)
        return fail(err, code, "cannot run %s: it is %s", path,
                    why_not_executable(path, status.st_mode));
    errno = code;
    return fail_errno(err, "cannot run %s", path);
}

int program_exec(const Program *program, Error *err) {
    char *name = program->file ? program->file : program->argv[0];
    if (strchr(name, '/')) {
        if (try_exec(program, name, err) < 0 && err->code != ENOENT)
            return EXIT_NOT_EXECUTABLE;
        error_set(err, ENOENT, "%s: not found in the jail", name);
        return EXIT_NOT_FOUND;
    }
    bool refused = false;
    for (const char *folder = program->search_path; name[0]; folder++) {
        char path[PATH_MAX];
        int length = (int)strcspn(folder, ":");
        if (snprintf(path, sizeof path, "%.*s/%s", length ? length : 1, length ? folder : ".",
                     name) < PATH_MAX &&
            try_exec(program, path, err) < 0 && err->code != ENOENT) {
            refused = true;
            if (err->code != EACCES)
                break;
        }
        if (!*(folder += length))
            break;
    }
    if (refused)
        return EXIT_NOT_EXECUTABLE;
    error_set(err, ENOENT, "%s: command not found in the jail (PATH is %s)", name,
              program->search_path);
    if (strchr(name, ' '))
        error_suffix(err, "for a shell's command line, put `sh -c` before it");
    return EXIT_NOT_FOUND;
}
