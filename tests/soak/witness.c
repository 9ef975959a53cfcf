// witness [PATH...]: prints how it is confined, and what it can do to each PATH, in a form that is
// the same for every launch of one config.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "jail/base/macros.h"

static const char *verdict(long result) {
    return result < 0 ? strerrorname_np(errno) : "ok";
}

static void show_file(const char *path) {
    FILE *file = fopen(path, "re");
    printf("%s: %s\n", path, verdict(file ? 0 : -1));
    for (char line[8192]; file && fgets(line, sizeof line, file);)
        printf("%s: %s", path, line);
    if (file)
        fclose(file);
}

static void show_folder(const char *path) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        char target[256] = "", *link = NULL;
        if (asprintf(&link, "%s/%s", path, entries[i]->d_name) > 0)
            printf("%s -> %s\n", link, readlink(link, target, sizeof target - 1) < 0 ? "" : target);
        free(link);
        free(entries[i]);
    }
    free(entries);
}

static const char *try_open(const char *path, int flags) {
    int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK);
    const char *result = verdict(fd);
    if (fd >= 0)
        close(fd);
    return result;
}

static void show_access(const char *path) {
    char moved[4096];
    snprintf(moved, sizeof moved, "%s.moved", path);
    printf("%s: read %s, write %s", path, try_open(path, O_RDONLY), try_open(path, O_WRONLY));
    printf(", move %s\n", verdict(rename(path, moved) < 0 ? -1 : rename(moved, path)));
}

int main(int argc, char **argv) {
    static const char *const files[] = {
        "/proc/self/status",  "/proc/self/mountinfo", "/proc/self/limits", "/proc/self/uid_map",
        "/proc/self/gid_map", "/proc/self/setgroups", "/proc/net/route",   "/proc/1/environ",
    };
    static const char *const folders[] = {"/proc/self/fd", "/proc/self/ns", "/", "/dev"};
    for (size_t i = 0; i < COUNT(files); i++)
        show_file(files[i]);
    for (size_t i = 0; i < COUNT(folders); i++)
        show_folder(folders[i]);
    show_access("/proc/self/comm"); // only Landlock keeps it from being written
    for (int i = 1; i < argc; i++)
        show_access(argv[i]);
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    struct utsname names = {0};
    char cwd[4096];
    uname(&names);
    printf("host %s, cwd %s, ", names.nodename, getcwd(cwd, sizeof cwd) ? cwd : "unknown");
    printf("umask %o, session inside %d\nthe end\n", umask(0), getsid(0) > 0);
    return 0;
}
