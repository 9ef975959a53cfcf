// The merged index is the host's own, with the entries that the jail changed. So it keeps what the
// host has staged meanwhile, and its cached times still spare `git status` most of its work.
//
// Each index is taken as its difference from the tree of the host's HEAD: a table from paths to
// entries. An entry is a line "MODE ID STAGE" for each stage, and is empty for a removed path.
#include "jail/stage/git/merge.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/git/index.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

// $1 is the commit, or empty for none.
#define WITH_TREE "use host layer; empty=$(git hash-object -t tree /dev/null); tree=${1:-$empty}\n"
#define WITH_INDEX                                                                                 \
    "for file in /tmp/host/$2/sharedindex.* /tmp/layer/$2/sharedindex.*; do\n"                     \
    "  [ ! -f \"$file\" ] || ln -sf \"$file\" .; done\n"                                           \
    "[ -s index ] || rm index\n"
#define RAW "--raw -z --no-abbrev --no-renames --ignore-submodules=none"

typedef struct {
    Merge *merge;
    Checkout *checkout;
    Table tree;         // the entries in `commit` of the paths in the other tables
    const char *commit; // the base of the differences; NULL for none
    Table committed, hosts, jails, seen;
    Table sparse; // the paths outside the jail's sparse checkout
} Sides;

static const char *entry_of(Arena *arena, const char *mode, const char *id) {
    return strspn(mode, "0") == strlen(mode) ? "" : arena_printf(arena, "%s %s 0\n", mode, id);
}

// Takes ":OLD-MODE NEW-MODE OLD-ID NEW-ID STATUS", followed by the path as the next field.
static void add_difference(Sides *sides, Table *table, char *line, const char *path) {
    Arena *arena = sides->merge->layer->arena;
    char *words[5], *rest = line + 1;
    for (size_t i = 0; i < COUNT(words); i++)
        if (!(words[i] = strtok_r(rest, " ", &rest)))
            return;
    table_add(arena, &sides->tree, path, entry_of(arena, words[0], words[2]));
    if (words[4][0] != 'U')
        table_add(arena, table, path, entry_of(arena, words[1], words[3]));
}

// Takes "MODE ID STAGE<tab>PATH". A path's stages follow each other.
static void add_unmerged(Arena *arena, Table *table, char *line) {
    char *path = strchr(line, '\t');
    if (!path)
        return;
    *path++ = '\0';
    Row *last = table->count ? &table->rows[table->count - 1] : NULL;
    if (last && strcmp(last->name, path) == 0)
        last->value = arena_printf(arena, "%s%s\n", last->value, line);
    else
        table_add(arena, table, path, arena_printf(arena, "%s\n", line));
}

static int read_differences(Sides *sides, GitCall call, Table *table, Error *err) {
    AUTO_BUFFER Buffer output = {0};
    call.argument = sides->commit ? sides->commit : "";
    call.output = &output;
    if (git_run(&sides->merge->tool, &call, err) < 0)
        return -1;
    Buffer fields = merge_copy(sides->merge, &output);
    for (char *field = fields.data, *end = field + fields.length, *next; field < end;
         field = next) {
        next = field + strlen(field) + 1;
        if (field[0] != ':') {
            add_unmerged(sides->merge->layer->arena, table, field);
        } else if (next < end) {
            add_difference(sides, table, field, next);
            next += strlen(next) + 1;
        }
    }
    table_sort(table);
    return 0;
}

// `git add --intent-to-add` stages nothing, so it is left out.
static int read_index(Sides *sides, const Buffer *index, Table *table, Error *err) {
    const char *script = WITH_TREE "cat >index\n" WITH_INDEX "git diff-index --cached " RAW
                                   " --ita-invisible-in-index \"$tree\"\n"
                                   "git ls-files --unmerged -z";
    return read_differences(
        sides, (GitCall){.script = script, .second = sides->checkout->name, .input = index}, table,
        err);
}

static int read_committed(Sides *sides, Error *err) {
    const char *script = WITH_TREE "git diff-tree -r " RAW " \"$tree\" \"${2:-$empty}\"";
    if (read_differences(sides, (GitCall){.script = script, .second = sides->checkout->after},
                         &sides->committed, err) < 0)
        return fail_context(err, "cannot read the jail's commits");
    return 0;
}

static int read_sparse(Sides *sides, Error *err) {
    AUTO_BUFFER Buffer output = {0};
    const char *script = "use host layer; cat >index\n" WITH_INDEX
                         "[ -e /tmp/host/$2/info/sparse-checkout ] || [ -e "
                         "/tmp/layer/$2/info/sparse-checkout ] || exit 0\n"
                         "git ls-files -t -z | sed -zn 's/^S //p'";
    const Checkout *checkout = sides->checkout;
    if (git_run(&sides->merge->tool,
                &(GitCall){script, "", checkout->name, &checkout->jails_index, &output, -1},
                err) < 0)
        return -1;
    Buffer paths = merge_copy(sides->merge, &output);
    for (size_t at = 0; at < paths.length; at += strlen(paths.data + at) + 1)
        table_add(sides->merge->layer->arena, &sides->sparse, paths.data + at, "");
    table_sort(&sides->sparse);
    return 0;
}

static const char *entry_in(const Sides *sides, const Table *table, const char *path) {
    const char *entry = table_get(table, path);
    return entry ? entry : table_get(&sides->tree, path);
}

// The id on an entry's first line, or NULL.
static const char *id_of(Arena *arena, const char *entry) {
    const char *space = entry ? strchr(entry, ' ') : NULL;
    return space ? arena_strndup(arena, space + 1, strcspn(space + 1, " ")) : NULL;
}

static bool is_submodule(const char *entry) {
    return strncmp(entry, "160000", 6) == 0;
}

static void list_committed(const Sides *sides) {
    Arena *arena = sides->merge->layer->arena;
    Checkout *checkout = sides->checkout;
    for (size_t i = 0; i < sides->committed.count; i++) {
        const char *path = sides->committed.rows[i].name, *entry = sides->committed.rows[i].value;
        const char *old_id = id_of(arena, table_get(&sides->tree, path));
        // The jail removed the path from the index, as `git rm --cached` does.
        bool is_untracked = !entry[0] && entry_in(sides, &sides->seen, path)[0];
        ARENA_PUSH(arena, checkout->committed, checkout->committed_count,
                   (CommittedPath){path, old_id, is_submodule(entry),
                                   is_untracked || same_text(old_id, id_of(arena, entry)) ||
                                       table_get(&sides->sparse, path)});
    }
}

// Tells the user of each entry that the jail has staged but not committed. Such content appears in
// no patch, and may differ from every file.
static void remark_on_staged(const Sides *sides, bool is_carried) {
    Merge *merge = sides->merge;
    Arena *arena = merge->layer->arena;
    for (size_t i = 0; i < sides->tree.count; i++) {
        const char *path = sides->tree.rows[i].name, *entry = entry_in(sides, &sides->jails, path);
        if (same_text(entry, entry_in(sides, &sides->committed, path)) ||
            same_text(entry, entry_in(sides, &sides->seen, path)))
            continue;
        const char *id = id_of(arena, entry);
        strings_add(arena, &merge->remarks,
                    arena_printf(arena, "staged%s: %s (%s%.12s)",
                                 is_carried ? "" : " in the jail only", path,
                                 id ? "blob " : "removed", id ? id : ""));
        if (!is_carried && id && !is_submodule(entry))
            strings_add(arena, &merge->objects, id);
    }
}

// The entry that the path is to have, or NULL if both sides staged it differently.
static const char *merge_entry(const Sides *sides, const char *path) {
    const char *hosts = entry_in(sides, &sides->hosts, path),
               *jails = entry_in(sides, &sides->jails, path),
               *seen = entry_in(sides, &sides->seen, path);
    if (same_text(jails, seen) && !table_get(&sides->committed, path))
        return hosts;
    bool host_staged_it = table_get(&sides->hosts, path) && !same_text(hosts, seen);
    return !host_staged_it || same_text(hosts, jails) || sides->merge->options->force ? jails
                                                                                      : NULL;
}

// Appends input for `git update-index -z --index-info`, and notes the objects that it needs.
static void add_stages(const Sides *sides, Buffer *out, const char *path, const char *entry) {
    Merge *merge = sides->merge;
    for (const char *line = entry; *line; line += strcspn(line, "\n") + 1) {
        buffer_printf(out, "%.*s\t%s%c", (int)strcspn(line, "\n"), line, path, '\0');
        if (!is_submodule(line)) // a submodule's commit is in another repository
            strings_add(merge->layer->arena, &merge->objects, id_of(merge->layer->arena, line));
    }
}

static int write_merged(const Sides *sides, Error *err) {
    Checkout *checkout = sides->checkout;
    AUTO_BUFFER Buffer input = {0};
    AUTO_BUFFER Buffer additions = {0};
    AUTO_BUFFER Buffer sparse = {0};
    AUTO_BUFFER Buffer merged = {0};
    buffer_add(&input, checkout->hosts_index.data, checkout->hosts_index.length);
    // All removals come first, because a file may take a folder's place.
    for (size_t i = 0; i < sides->tree.count; i++) {
        const char *path = sides->tree.rows[i].name, *entry = merge_entry(sides, path);
        if (!entry)
            return fail(err, REPOSITORY_CONFLICT, "both sides staged %s, differently", path);
        if (same_text(entry, entry_in(sides, &sides->hosts, path)))
            continue;
        buffer_printf(&input, "0 %0*d\t%s%c", sides->merge->tool.sha256 ? 64 : 40, 0, path, '\0');
        add_stages(sides, &additions, path, entry);
        if (table_get(&sides->sparse, path))
            buffer_add(&sparse, path, strlen(path) + 1);
        checkout->writes_index = true;
    }
    if (!checkout->writes_index)
        return 0;
    buffer_add(&input, additions.data, additions.length);
    // The input is the host's index, the changes, and the paths that stay out of the work tree. $1
    // has the lengths of the first two.
    const char *script = "use host layer; cat >/tmp/input; first=${1%+*} second=${1#*+}\n"
                         "head -c \"$first\" /tmp/input >index\n" WITH_INDEX
                         "tail -c +$((first + 1)) /tmp/input | head -c \"$second\" | git "
                         "update-index -z --index-info\n"
                         "tail -c +$(($1 + 1)) /tmp/input >/tmp/sparse\n"
                         "[ ! -s /tmp/sparse ] || git --work-tree=. update-index -z "
                         "--skip-worktree --stdin </tmp/sparse\n"
                         "cat index";
    const char *length =
        arena_printf(sides->merge->layer->arena, "%zu+%zu", checkout->hosts_index.length,
                     input.length - checkout->hosts_index.length);
    buffer_add(&input, sparse.data, sparse.length);
    if (git_run(&sides->merge->tool,
                &(GitCall){script, length, checkout->name, &input, &merged, -1}, err) < 0)
        return fail_context(err, "cannot merge the index");
    checkout->merged_index = merge_copy(sides->merge, &merged);
    return 0;
}

static int read_indexes(Sides *sides, const Buffer *seen, bool with_hosts, Error *err) {
    const Checkout *checkout = sides->checkout;
    if (read_index(sides, &checkout->jails_index, &sides->jails, err) < 0 ||
        (with_hosts && read_sparse(sides, err) < 0))
        return fail_context(err, "cannot read the jail's index");
    if (with_hosts && read_index(sides, &checkout->hosts_index, &sides->hosts, err) < 0)
        return fail_context(err, "cannot read the host's index");
    if (seen && with_hosts &&
        index_is_same(seen, &checkout->hosts_index, sides->merge->tool.sha256))
        sides->seen = sides->hosts;
    else if (seen && read_index(sides, seen, &sides->seen, err) < 0)
        return fail_context(err, "cannot read the index that the jail started from");
    return 0;
}

int merge_index(Merge *merge, Checkout *checkout, Error *err) {
    // Whether the jail's index is based on the commit that the host will have checked out. If not,
    // the jail's changes arrive unstaged.
    bool fits = checkout->follows && !checkout->host_moved_on;
    bool moves = !same_text(checkout->before, checkout->after), sha256 = merge->tool.sha256;
    Sides sides = {
        .merge = merge, .checkout = checkout, .commit = fits ? checkout->before : checkout->jails};
    const char *index = path_join(merge->layer->arena, checkout->name, "index");
    if (moves && checkout->is_locked)
        return fail(err, EAGAIN,
                    "the jail's git holds %s.lock; apply again, or if none is running there, "
                    "discard that file",
                    index);
    AUTO_BUFFER Buffer seen = {0};
    bool has_seen = seen_file(merge->jail.seen, index, &seen);
    bool has_news =
        checkout->has_index &&
        (moves || !(index_is_same(&checkout->hosts_index, &checkout->jails_index, sha256) ||
                    (has_seen && index_is_same(&seen, &checkout->jails_index, sha256))));
    if ((moves && read_committed(&sides, err) < 0) ||
        (has_news && read_indexes(&sides, has_seen ? &seen : NULL, fits, err) < 0))
        return -1;
    table_sort(&sides.tree);
    list_committed(&sides);
    if (has_news)
        remark_on_staged(&sides, fits);
    return has_news && fits ? write_merged(&sides, err) : 0;
}
