#include "cli/review/patch_target.h"

#include "jail/base/buffer.h"
#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/git/layout.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_FILE = 16 << 20 };

// The text of a regular file without its last line ending; "" if there is none.
static char *read_text(Arena *arena, const char *path) {
    AUTO_BUFFER Buffer text = {0};
    struct stat status;
    AUTO_CLOSE int file = stat(path, &status) == 0 && S_ISREG(status.st_mode)
                              ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                              : -1;
    size_t length = file < 0 || buffer_read_fd(&text, file, MAX_FILE) < 0 ? 0 : text.length;
    while (length && strchr("\r\n", text.data[length - 1]))
        length--;
    return arena_strndup(arena, text.data, length);
}

static char *skip_spaces(char *text) {
    return text + strspn(text, " \t");
}

// Takes the quotes, the comment and the trailing spaces off a config value, in place.
static char *unquote(char *value) {
    size_t length = 0, kept = 0;
    bool quoted = false;
    for (const char *at = value; *at && (quoted || !strchr("#;", *at)); at++) {
        quoted ^= *at == '"';
        if (*at == '"')
            continue;
        at += *at == '\\' && at[1];
        value[length++] = *at;
        if (quoted || !isspace((unsigned char)*at))
            kept = length;
    }
    value[kept] = '\0';
    return value;
}

// Appends each value that a git config file gives a key. `section` has its brackets. Includes are
// not followed.
static void add_config_values(Arena *arena, const char *path, const char *section, const char *key,
                              Strings *values) {
    bool in_section = false;
    for (char *rest = read_text(arena, path); rest;) {
        char *line = skip_spaces(strsep(&rest, "\n"));
        if (line[0] == '[') {
            in_section = strncasecmp(line, section, strlen(section)) == 0;
            line = in_section ? skip_spaces(line + strlen(section)) : line;
        }
        if (!in_section || strncasecmp(line, key, strlen(key)) != 0)
            continue;
        line = skip_spaces(line + strlen(key));
        if (line[0] == '=')
            strings_add(arena, values, unquote(skip_spaces(line + 1)));
    }
}

static bool has_entry(Arena *arena, const char *folder, const char *name) {
    struct stat status;
    return lstat(path_join(arena, folder, name), &status) == 0;
}

// Where a git folder's objects and config are: in itself, unless it is a linked worktree's.
static const char *common_folder_of(Arena *arena, const char *git_folder) {
    const char *common = read_text(arena, path_join(arena, git_folder, "commondir"));
    return common[0] ? path_join(arena, git_folder, common) : git_folder;
}

static bool is_git_folder(Arena *arena, const char *path) {
    if (!has_entry(arena, path, "HEAD"))
        return false;
    const char *common = common_folder_of(arena, path);
    return has_entry(arena, common, "objects") && has_entry(arena, common, "refs");
}

// In a linked worktree or a submodule, .git is a file that names the git folder.
static const char *git_folder_of(Arena *arena, const char *top) {
    static const char label[] = "gitdir: ";
    const char *path = path_join(arena, top, ".git"), *text = read_text(arena, path);
    return strncmp(text, label, strlen(label)) == 0 ? path_join(arena, top, text + strlen(label))
                                                    : path;
}

static bool is_own(const char *path) {
    struct stat status;
    const char *sudo_uid = geteuid() == 0 ? getenv("SUDO_UID") : NULL;
    return stat(path, &status) == 0 && (status.st_uid == geteuid() ||
                                        (sudo_uid && status.st_uid == strtoul(sudo_uid, NULL, 10)));
}

static const char *variable_or(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && value[0] ? value : otherwise;
}

// git ignores another user's repository unless safe.directory names it.
static bool is_listed_as_safe(Arena *arena, const char *top) {
    const char *home = variable_or("HOME", "/");
    const char *files[] = {
        variable_or("GIT_CONFIG_SYSTEM", "/etc/gitconfig"),
        path_join(arena, variable_or("XDG_CONFIG_HOME", path_join(arena, home, ".config")),
                  "git/config"),
        variable_or("GIT_CONFIG_GLOBAL", path_join(arena, home, ".gitconfig")),
    };
    Strings listed = {0};
    for (size_t i = 0; i < COUNT(files); i++)
        add_config_values(arena, files[i], "[safe]", "directory", &listed);
    bool safe = false;
    for (size_t i = 0; i < listed.count; i++) {
        const char *entry = listed.items[i];
        if (strncmp(entry, "~/", 2) == 0)
            entry = path_join(arena, home, entry + 2);
        // An empty entry cancels those before it.
        safe = entry[0] && (safe || strcmp(entry, "*") == 0 || strcmp(entry, top) == 0);
    }
    return safe;
}

static bool is_ceiling(Arena *arena, const char *folder) {
    for (char *rest = arena_strdup(arena, variable_or("GIT_CEILING_DIRECTORIES", "")); rest;) {
        const char *entry = strsep(&rest, ":");
        if (entry[0] == '/' && strcmp(path_normalize(arena, entry), folder) == 0)
            return true;
    }
    return false;
}

// Whether git's search goes on from a folder to its parent.
static bool search_goes_up(Arena *arena, const char *folder) {
    struct stat here, above;
    const char *parent = path_parent(arena, folder);
    const char *across = variable_or("GIT_DISCOVERY_ACROSS_FILESYSTEM", "0");
    bool crosses = strchr("1tTyY", across[0]) || strcasecmp(across, "on") == 0;
    return strcmp(folder, "/") != 0 && !is_ceiling(arena, parent) && stat(folder, &here) == 0 &&
           stat(parent, &above) == 0 && (crosses || here.st_dev == above.st_dev);
}

static bool uses_sha256(const char *repository) {
    AUTO_CLOSE int folder = open(repository, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return git_uses_sha256(folder);
}

static bool is_trusted(Arena *arena, const char *top, const char *git_folder) {
    return (is_own(top) && is_own(git_folder)) || is_listed_as_safe(arena, top);
}

PatchTarget patch_target_find(Arena *arena, const char *folder) {
    PatchTarget target = {.prefix = ""};
    for (const char *top = folder;; top = path_parent(arena, top)) {
        const char *git_folder = git_folder_of(arena, top);
        bool is_work_tree = is_git_folder(arena, git_folder);
        if (is_work_tree || is_git_folder(arena, top)) {
            git_folder = is_work_tree ? git_folder : top;
            if (!is_trusted(arena, top, git_folder))
                return target;
            target.uses_sha256 = uses_sha256(common_folder_of(arena, git_folder));
            if (is_work_tree && top != folder)
                target.prefix = arena_printf(arena, "%s/", path_below(top, folder));
            return target;
        }
        if (!search_goes_up(arena, top))
            return target;
    }
}
