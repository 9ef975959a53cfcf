#include "jail/stage/git/layout.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

enum { MOST_FILE_BYTES = 512 << 20, SMALL_FILE_BYTES = 64 << 10 };

typedef struct {
    char pattern[32]; // covers what is in a folder too
    GitPart part;
} Rule;

// In both tables the first match decides.
static const Rule shared_rules[] = {
    {"objects/info/alternates", GIT_PLAIN},
    {"objects/info/*", GIT_SCRATCH},
    {"objects/pack/multi-pack-index*", GIT_SCRATCH},
    {"objects/*/tmp_*", GIT_SCRATCH},
    {"objects", GIT_OBJECTS},
    {"packed-refs", GIT_REFS},
    {"shallow", GIT_STATE},
    {"worktrees/*/gitdir", GIT_STATE},
    {"worktrees/*/commondir", GIT_STATE},
    {"worktrees/*/locked", GIT_STATE},
    {"gc.pid", GIT_SCRATCH},
    {"gc.log", GIT_SCRATCH},
    {"info/refs", GIT_SCRATCH},
    {GIT_DRAFTS, GIT_SCRATCH},
    {"lfs/objects", GIT_CACHE},
    {"lfs/cache", GIT_CACHE},
    {"lfs/tmp", GIT_CACHE},
    {"lfs/incomplete", GIT_CACHE},
    {"rr-cache", GIT_CACHE},
    {"description", GIT_CACHE},
};

static const Rule checkout_rules[] = {
    {"HEAD", GIT_REFS},          {"refs", GIT_REFS},          {"logs", GIT_REFS},
    {"reftable", GIT_REFS},      {"index", GIT_INDEX},        {"sharedindex.*", GIT_INDEX},
    {"*_EDITMSG", GIT_SCRATCH},  {"FETCH_HEAD", GIT_SCRATCH}, {"ORIG_HEAD", GIT_SCRATCH},
    {"AUTO_MERGE", GIT_SCRATCH}, {"*_HEAD", GIT_STATE},       {"MERGE_*", GIT_STATE},
    {"SQUASH_MSG", GIT_STATE},   {"BISECT_*", GIT_STATE},     {"rebase-merge", GIT_STATE},
    {"rebase-apply", GIT_STATE}, {"sequencer", GIT_STATE},
};

static const Rule *find_rule(const Rule *rules, size_t count, const char *path) {
    for (size_t i = 0; i < count; i++)
        if (fnmatch(rules[i].pattern, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return &rules[i];
    return NULL;
}

size_t git_checkout_length(const char *path) {
    const char *rest = path_below("worktrees", path);
    return rest && rest[0] ? (size_t)(rest - path) + strcspn(rest, "/") : 0;
}

GitPart git_part(const char *path) {
    size_t length = strlen(path), worktree = git_checkout_length(path);
    bool is_lock =
        length > strlen(".lock") && strcmp(path + length - strlen(".lock"), ".lock") == 0;
    if (length && (length == worktree || strcmp(path, "worktrees") == 0))
        return GIT_STATE;
    const char *own = worktree ? path + worktree + 1 : path;
    const Rule *rule = find_rule(checkout_rules, COUNT(checkout_rules), own);
    if (!rule)
        rule = find_rule(shared_rules, COUNT(shared_rules), path);
    if (is_lock && (rule || !strchr(own, '/')))
        return GIT_SCRATCH;
    return rule ? rule->part : GIT_PLAIN;
}

const char *git_checkout_of(Arena *arena, const char *path) {
    return arena_strndup(arena, path, git_checkout_length(path));
}

static mode_t type_of(int folder, const char *name) {
    Node node;
    return node_read(folder, name, false, &node) < 0 ? 0 : node.mode & S_IFMT;
}

bool git_is_repository(int folder) {
    return type_of(folder, "HEAD") == S_IFREG && type_of(folder, "objects") == S_IFDIR &&
           type_of(folder, "refs") == S_IFDIR;
}

bool git_uses_sha256(int folder) {
    AUTO_BUFFER Buffer config = {0};
    return git_read_file(folder, "config", &config, NULL) > 0 &&
           strcasestr(buffer_text(&config), "objectformat = sha256");
}

// Sparse files are refused: git never writes one, and a jail could make many huge ones for free.
static bool has_holes(int entry, uint64_t size) {
    AUTO_CLOSE int file = open(fd_path(entry).text, O_RDONLY | O_CLOEXEC);
    off_t hole = lseek(file, 0, SEEK_HOLE);
    return hole >= 0 && (uint64_t)hole < size;
}

int git_read_file(int folder, const char *path, Buffer *out, int64_t *ctime) {
    Node node;
    buffer_set_length(out, 0);
    if (folder < 0)
        return 0;
    AUTO_CLOSE int entry = stage_open(folder, path, O_PATH | O_NOFOLLOW);
    if (entry < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
    if (node_read(entry, "", true, &node) < 0)
        return -1;
    if (!node.mode || S_ISDIR(node.mode))
        return 0;
    bool is_odd =
        !S_ISREG(node.mode) || (node.size > SMALL_FILE_BYTES && has_holes(entry, node.size));
    errno = is_odd ? EBADMSG : EFBIG;
    if (is_odd || node.size > MOST_FILE_BYTES ||
        buffer_read_file(out, AT_FDCWD, fd_path(entry).text, MOST_FILE_BYTES) < 0 ||
        node_read(entry, "", true, &node) < 0)
        return -1;
    if (ctime)
        *ctime = node.ctime;
    return 1;
}
