// The jail's objects reach the host as they would in a push: git packs those that the host lacks,
// and then, with the layer out of sight, hashes them again and checks that nothing is missing. So
// no object of the host's is ever replaced or removed, and a `git gc` in the jail costs nothing.
#include "jail/stage/git/merge.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/git/transaction.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// `git gc` removes tmp_* files, should a killed apply leave these behind.
#define PACK_DRAFT "objects/pack/tmp_pack_stockade"
#define INDEX_DRAFT "objects/pack/tmp_idx_stockade"
// The text of a pack's .keep file, by which apply recognizes its own.
#define KEEP_TEXT "stockade apply\n"

enum { SHORTEST_ID = 7 }; // a rebase's todo list abbreviates ids

// The scripts' input has one line for each id. "branch ID" and "want ID" are objects to send, "have
// ID" is a ref of the host's, and "maybe ID" is to be sent if such an object exists. This turns the
// input into /tmp/revisions, leaving out the host's broken refs.
#define WITH_REVISIONS                                                                             \
    "cat >/tmp/ids\n"                                                                              \
    "sed -n 's/^have //p' /tmp/ids | git cat-file --batch-check='^%(objectname)' |\n"              \
    "  sed -n '/^\\^/p' >/tmp/revisions\n"                                                         \
    "sed -n 's/^maybe //p' /tmp/ids | git cat-file --batch-check='%(objectname)' |\n"              \
    "  sed '/ /d' >>/tmp/revisions\n"                                                              \
    "sed -n 's/^want //p; s/^branch //p' /tmp/ids >>/tmp/revisions\n"

static void add_hosts_ids(const Merge *merge, const char *word, Buffer *ids) {
    for (size_t i = 0; i < merge->host.all.count; i++)
        if (ref_is_id(merge->host.all.rows[i].value))
            buffer_printf(ids, "%s %s\n", word, merge->host.all.rows[i].value);
}

static void add_updated_ids(const Merge *merge, bool with_stash, Buffer *ids) {
    for (size_t i = 0; i < merge->update_count; i++) {
        const RefUpdate *update = &merge->updates[i];
        bool is_branch =
            path_below("refs/heads", update->name) || !path_below("refs", update->name);
        if (ref_is_id(update->jail) && (with_stash || strcmp(update->name, GIT_STASH) != 0))
            buffer_printf(ids, "%s %s\n", is_branch ? "branch" : "want", update->jail);
    }
}

// Each commit is the fields "/ID", author and subject, and then its paths, which start with no
// slash.
static void parse_commits(Merge *merge, const Buffer *output) {
    Arena *arena = merge->layer->arena;
    Buffer fields = merge_copy(merge, output);
    Commit *commit = NULL;
    for (char *field = fields.data, *end = field + fields.length; field < end;
         field += strlen(field) + 1) {
        if (commit && !commit->subject) {
            *(commit->author ? &commit->subject : &commit->author) = field;
        } else if (field[0] == '/') {
            ARENA_PUSH(arena, merge->commits, merge->commit_count, (Commit){.id = field + 1});
            commit = &merge->commits[merge->commit_count - 1];
        } else if (commit && field[0]) {
            strings_add(arena, &commit->paths, field + (!commit->paths.count && field[0] == '\n'));
        }
    }
    merge->commit_count -= commit && !commit->subject;
    merge->has_more_commits = merge->commit_count > MOST_COMMITS;
    merge->commit_count -= merge->has_more_commits;
}

int merge_list_commits(Merge *merge, Error *err) {
    AUTO_BUFFER Buffer ids = {0};
    AUTO_BUFFER Buffer output = {0};
    add_updated_ids(merge, false, &ids);
    if (!ids.length)
        return 0;
    add_hosts_ids(merge, "have", &ids);
    const char *script =
        "use host layer\n" WITH_REVISIONS
        "git log --stdin -n \"$1\" -z -c --name-only --no-renames --topo-order \\\n"
        "  --format='/%H%x00%an <%ae>%x00%s' </tmp/revisions";
    const char *most = arena_printf(merge->layer->arena, "%d", MOST_COMMITS + 1);
    if (git_run(&merge->tool, &(GitCall){script, most, NULL, &ids, &output, -1}, err) < 0)
        return fail_context(err, "cannot read the jail's commits");
    parse_commits(merge, &output);
    return 0;
}

int merge_count_dropped(Merge *merge, Error *err) {
    AUTO_BUFFER Buffer ranges = {0};
    AUTO_BUFFER Buffer counts = {0};
    AUTO_FREE RefUpdate **moved = xcalloc(merge->update_count, sizeof(RefUpdate *));
    size_t count = 0;
    for (RefUpdate *update = merge->updates; update < merge->updates + merge->update_count;
         update++)
        if (update->fate == REF_TAKEN && path_below("refs/heads", update->name) &&
            ref_is_id(update->host) && ref_is_id(update->jail)) {
            moved[count++] = update;
            buffer_printf(&ranges, "%s..%s\n", update->jail, update->host);
        }
    // Errors are ignored here, because damaged objects are reported when they are packed.
    const char *script = "use host layer\n"
                         "while read -r range; do git rev-list --count \"$range\" || echo 0; done";
    if (count &&
        git_run(&merge->tool, &(GitCall){.script = script, .input = &ranges, .output = &counts},
                err) < 0)
        return -1;
    char *rest = counts.data;
    for (size_t i = 0; rest && i < count; i++)
        moved[i]->dropped = strtoul(rest, &rest, 10);
    return 0;
}

// Adds the ids found in the state files of an unfinished merge or rebase. No ref may lead to those
// commits, and one of them may hold the user's changes after --autostash.
static int add_state_ids(const Merge *merge, Buffer *ids, Error *err) {
    const Changes *files = &merge->repository->files;
    for (size_t i = 0; i < files->count; i++) {
        const Change *change = files->items[i];
        AUTO_BUFFER Buffer text = {0};
        if (change->repository != merge->repository || change->part != GIT_STATE ||
            !change->is_copied || !S_ISREG(change->staged.mode))
            continue;
        if (git_read_file(merge->layer->upper, change->path, &text, NULL) < 0)
            return fail_errno(err, "cannot read %s", change->path);
        for (char *rest = text.data, *word; rest && (word = strtok_r(rest, " \t\n", &rest));) {
            size_t digits = strspn(word, "0123456789abcdef");
            if (!word[digits] && digits >= SHORTEST_ID)
                buffer_printf(ids, "maybe %s\n", word);
        }
    }
    return 0;
}

static int draft(const Merge *merge, int folder, const char *path, const char *script,
                 const Buffer *ids, Error *err) {
    unlinkat(folder, path, 0);
    AUTO_CLOSE int file = git_create(folder, path, O_EXCL, 0222);
    if (file < 0)
        return fail_errno(err, "cannot create %s", path);
    if (git_run(&merge->tool, &(GitCall){.script = script, .input = ids, .output_fd = file}, err) <
        0)
        return fail_context(err, "objects that it needs are damaged or missing");
    return fsync(file) < 0 ? fail_errno(err, "cannot write %s", path) : 0;
}

// A pack is named by the hash at its end. `*name` stays NULL for one without objects.
static int name_pack(const Merge *merge, int folder, const char **name) {
    enum { HEADER_BYTES = 12 };
    unsigned char hash[32];
    size_t length = merge->tool.sha256 ? 32 : 20;
    AUTO_CLOSE int pack = stage_open(folder, PACK_DRAFT, O_RDONLY);
    off_t hash_at = pack < 0 ? -1 : lseek(pack, -(off_t)length, SEEK_END);
    if (hash_at < 0 || fd_read(pack, hash, length) != (ssize_t)length)
        return -1;
    AUTO_BUFFER Buffer path = {0};
    buffer_add_text(&path, "objects/pack/pack-");
    for (size_t i = 0; i < length; i++)
        buffer_printf(&path, "%02x", hash[i]);
    *name = hash_at > HEADER_BYTES ? arena_strdup(merge->layer->arena, path.data) : NULL;
    return 0;
}

// git finds a pack by its .idx file, so that is renamed last.
static int put_in_place(const Merge *merge, int folder) {
    Arena *arena = merge->layer->arena;
    const char *name = NULL;
    if (name_pack(merge, folder, &name) < 0)
        return -1;
    if (!name)
        return 0;
    AUTO_CLOSE int keep = git_create(folder, arena_printf(arena, "%s.keep", name), O_EXCL, 0);
    if ((keep < 0 ? errno != EEXIST : fd_write_all(keep, KEEP_TEXT, strlen(KEEP_TEXT)) < 0) ||
        renameat(folder, PACK_DRAFT, folder, arena_printf(arena, "%s.pack", name)) < 0)
        return -1;
    return renameat(folder, INDEX_DRAFT, folder, arena_printf(arena, "%s.idx", name));
}

int merge_send_objects(const Merge *merge, int folder, Error *err) {
    static const char pack[] =
        "use host layer\n" WITH_REVISIONS
        "git pack-objects --revs --stdout --delta-base-offset --quiet </tmp/revisions";
    static const char check[] =
        "use host\n" WITH_REVISIONS "ln -s /tmp/host/" PACK_DRAFT " objects/pack/pack-new.pack\n"
        "git index-pack --fsck-objects objects/pack/pack-new.pack >/dev/null\n"
        "git rev-list --objects --quiet --stdin </tmp/revisions\n"
        "sed -n 's/^branch //p' /tmp/ids | git cat-file --batch-check='%(objecttype)' >/tmp/types\n"
        "if grep -qvx commit /tmp/types; then echo 'a branch is no commit' >&2; exit 1; fi\n"
        "cat objects/pack/pack-new.idx";
    AUTO_BUFFER Buffer ids = {0};
    add_updated_ids(merge, true, &ids);
    for (size_t i = 0; i < merge->objects.count; i++)
        buffer_printf(&ids, "want %s\n", merge->objects.items[i]);
    if (add_state_ids(merge, &ids, err) < 0)
        return -1;
    if (!ids.length && !merge->shallow_differs)
        return 0;
    // If the shallow boundary changes, the host may lack ancestors of its own refs, so send those
    // too.
    add_hosts_ids(merge, merge->shallow_differs ? "want" : "have", &ids);
    int status = draft(merge, folder, PACK_DRAFT, pack, &ids, err) < 0
                     ? -1
                     : draft(merge, folder, INDEX_DRAFT, check, &ids, err);
    if (status == 0 && put_in_place(merge, folder) < 0)
        status = fail_errno(err, "cannot add a pack");
    unlinkat(folder, PACK_DRAFT, 0);
    unlinkat(folder, INDEX_DRAFT, 0);
    return status;
}

void merge_release_objects(int folder) {
    AUTO_BUFFER Buffer text = {0};
    AUTO_CLOSE int packs = stage_open(folder, "objects/pack", O_PATH | O_DIRECTORY);
    AUTO_CLOSEDIR DIR *listing = dir_open(packs, ".");
    for (const struct dirent *entry; listing && (entry = dir_next(listing));)
        if (fnmatch("*.keep", entry->d_name, 0) == 0 &&
            git_read_file(packs, entry->d_name, &text, NULL) > 0 && same_text(text.data, KEEP_TEXT))
            unlinkat(packs, entry->d_name, 0);
}
