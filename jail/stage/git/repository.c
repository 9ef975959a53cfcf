#include "jail/stage/git/repository.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"

#include <fcntl.h>
#include <string.h>

const char *repository_inner_path(const Repository *repository, const Change *change) {
    return repository->path[0] ? path_below(repository->path, change->path) : change->path;
}

Change *repository_file(Arena *arena, const Repository *repository, const char *path) {
    return changes_find(&repository->files, path_join(arena, repository->path, path));
}

bool repository_holds(const Repository *repository, const Change *change) {
    return change->repository == repository &&
           (git_part_is_core(change->part) ||
            (repository->kind == REPOSITORY_DELETED && !change->staged.mode));
}

void repository_refuse(const Layer *layer, Repository *repository, const Error *err) {
    repository->outcome = OUTCOME_FAILED;
    if (err->code == REPOSITORY_CONFLICT || err->code == REPOSITORY_DENIED)
        repository->outcome = err->code == REPOSITORY_DENIED ? OUTCOME_HELD_BACK : OUTCOME_CONFLICT;
    repository->error = arena_strdup(layer->arena, err->text);
    repository->is_listed = true;
}

// The work tree of a git folder: the parent of ".git", or for a submodule the core.worktree in its
// config. That value is parsed only as git writes it: relative to the git folder, and unquoted.
static const char *find_work_tree(Arena *arena, const Change *folder, int host) {
    static const char key[] = "\tworktree = ";
    if (folder && strcmp(path_name(folder->path), ".git") == 0)
        return folder->parent ? folder->parent->path : "";
    AUTO_BUFFER Buffer config = {0};
    const char *line = folder && git_read_file(host, "config", &config, NULL) > 0
                           ? strstr(buffer_text(&config), key)
                           : NULL;
    if (!line)
        return NULL;
    line += strlen(key);
    // Resolve it below a dummy root, to detect a path that leaves the mount.
    const char *path = path_join(arena, path_join(arena, "/mount", folder->path),
                                 arena_strndup(arena, line, strcspn(line, "\n")));
    return path_below("/mount", path_normalize(arena, path));
}

// Only a folder named .git, or one inside another git folder, can be a new repository. Otherwise a
// jail could disguise any folder as one, and so keep its files out of the patch.
static bool may_be_new(const Change *folder) {
    return folder && (folder->repository || strcmp(path_name(folder->path), ".git") == 0);
}

// `folder` is NULL for the top. Returns NULL if it holds no repository.
static Repository *examine(const Layer *layer, const Changes *changes, const Change *folder) {
    Arena *arena = layer->arena;
    Repository found = {.path = folder ? folder->path : "", .kind = REPOSITORY_NEW};
    AUTO_CLOSE int host = stage_open(layer->host, found.path, O_PATH | O_DIRECTORY);
    found.files = changes_below(changes, found.path);
    if (git_is_repository(host)) {
        const Change *head = repository_file(arena, &found, "HEAD");
        Node tables;
        if (head && !head->unreadable && !head->staged.mode)
            found.kind = REPOSITORY_DELETED;
        else if (node_read(host, "reftable", false, &tables) == 0 && tables.mode)
            found.kind = REPOSITORY_REFTABLE;
        else
            found.kind = REPOSITORY_MERGED;
    } else {
        AUTO_CLOSE int staged =
            may_be_new(folder) ? stage_open(layer->upper, found.path, O_PATH | O_DIRECTORY) : -1;
        if (!git_is_repository(staged))
            return NULL;
    }
    found.work_tree = find_work_tree(arena, folder, host);
    return memcpy(arena_alloc(arena, sizeof found), &found, sizeof found);
}

static void claim_files(Repository *repository) {
    for (size_t i = 0; i < repository->files.count; i++) {
        Change *change = repository->files.items[i];
        const char *inner = repository_inner_path(repository, change);
        if (!inner[0] && repository->kind != REPOSITORY_DELETED)
            continue;
        change->repository = repository;
        change->part = git_part(inner);
        // If the jail has removed a worktree, all its files count as state, so that they stay on
        // the host along with its HEAD.
        const Change *above = change->parent;
        if (change->part == GIT_PLAIN && git_checkout_length(inner) && above->part == GIT_STATE &&
            !above->staged.mode)
            change->part = GIT_STATE;
    }
}

static bool may_hold_repository(const Change *folder) {
    const Repository *outer = folder->repository;
    if (!S_ISDIR(folder->host.mode) && !(S_ISDIR(folder->staged.mode) && may_be_new(folder)))
        return false;
    return !outer || (outer->kind != REPOSITORY_DELETED && folder->part == GIT_PLAIN);
}

static void add_repository(const Layer *layer, const Changes *changes, const Change *folder,
                           Repositories *all) {
    Repository *repository = examine(layer, changes, folder);
    if (!repository)
        return;
    claim_files(repository);
    ARENA_PUSH(layer->arena, all->items, all->count, repository);
}

Repositories repositories_find(const Layer *layer, const Changes *changes) {
    Repositories all = {0};
    if (changes->count)
        add_repository(layer, changes, NULL, &all);
    for (size_t i = 0; i < changes->count; i++)
        if (may_hold_repository(changes->items[i]))
            add_repository(layer, changes, changes->items[i], &all);
    for (size_t i = 0; i < changes->count; i++) {
        Change *change = changes->items[i];
        if (change->repository && change->differs && repository_holds(change->repository, change))
            change->repository->differs = true;
    }
    return all;
}

// Whether the change is hidden behind its repository's entry in listings. Files that can make the
// host's git run a command or write elsewhere are always shown.
static bool is_folded(const Repository *repository, const Change *change) {
    static const char shown[][16] = {"git-rebase-todo", "todo", "commondir", "gitdir"};
    if (repository->kind == REPOSITORY_DELETED && !change->staged.mode)
        return true;
    for (size_t i = 0; change->part == GIT_STATE && i < COUNT(shown); i++)
        if (change->staged.mode && strcmp(path_name(change->path), shown[i]) == 0)
            return false;
    return change->part != GIT_PLAIN && !S_ISLNK(change->staged.mode) && !change->unreadable;
}

static void select_repository(Repository *repository) {
    const Changes *files = &repository->files;
    // Scratch files do not select the repository, so a stale lock file in the jail can be discarded
    // by itself.
    for (size_t i = 0; i < files->count; i++)
        repository->selected |= files->items[i]->selected && files->items[i]->part != GIT_SCRATCH &&
                                repository_holds(repository, files->items[i]);
    for (size_t i = 0; i < files->count; i++) {
        Change *change = files->items[i];
        if (change->repository != repository)
            continue;
        change->selected |= repository->selected && repository_holds(repository, change);
        change->is_folded = is_folded(repository, change);
    }
}

void repositories_select(const Repositories *repositories) {
    for (size_t i = 0; i < repositories->count; i++)
        select_repository(repositories->items[i]);
}
