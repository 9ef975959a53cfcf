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
    Table tree; // the entries of the host's HEAD, for the paths in the other tables
    Table committed, hosts, jails, seen;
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
    call.argument = sides->checkout->before ? sides->checkout->before : "";
    call.output = &output;
    if (git_run(&sides->merge->tool, &call, err) < 0)
        return -1;
    Buffer fields = merge_keep(sides->merge, &output);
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
    Checkout *checkout = sides->checkout;
    const char *script = WITH_TREE "git diff-tree -r " RAW " \"$tree\" \"${2:-$empty}\"";
    if (read_differences(sides, (GitCall){.script = script, .second = checkout->after},
                         &sides->committed, err) < 0)
        return fail_context(err, "cannot read the jail's commits");
    for (size_t i = 0; i < sides->committed.count; i++)
        strings_add(sides->merge->layer->arena, &checkout->committed,
                    sides->committed.rows[i].name);
    return 0;
}

static const char *entry_in(const Sides *sides, const Table *table, const char *path) {
    const char *entry = table_get(table, path);
    return entry ? entry : table_get(&sides->tree, path);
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
        const char *id = line + strcspn(line, " ") + 1;
        buffer_printf(out, "%.*s\t%s%c", (int)strcspn(line, "\n"), line, path, '\0');
        if (strncmp(line, "160000", 6) != 0) // a submodule's commit is not in this repository
            strings_add(merge->layer->arena, &merge->objects,
                        arena_strndup(merge->layer->arena, id, strcspn(id, " ")));
    }
}

static int write_merged(const Sides *sides, Error *err) {
    Checkout *checkout = sides->checkout;
    AUTO_BUFFER Buffer input = {0};
    AUTO_BUFFER Buffer additions = {0};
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
        checkout->writes_index = true;
    }
    if (!checkout->writes_index)
        return 0;
    buffer_add(&input, additions.data, additions.length);
    // The input is the host's index, of $1 bytes, and then the changes.
    const char *script =
        "use host layer; cat >/tmp/input; head -c \"$1\" /tmp/input >index\n" WITH_INDEX
        "tail -c +$(($1 + 1)) /tmp/input | git update-index -z --index-info\n"
        "cat index";
    const char *length =
        arena_printf(sides->merge->layer->arena, "%zu", checkout->hosts_index.length);
    if (git_run(&sides->merge->tool,
                &(GitCall){script, length, checkout->name, &input, &merged, -1}, err) < 0)
        return fail_context(err, "cannot merge the index");
    checkout->merged_index = merge_keep(sides->merge, &merged);
    return 0;
}

int merge_index(Merge *merge, Checkout *checkout, Error *err) {
    Sides sides = {.merge = merge, .checkout = checkout};
    bool moves = !same_text(checkout->before, checkout->after);
    const char *index = path_join(merge->layer->arena, checkout->name, "index");
    if (moves && checkout->is_locked)
        return fail(err, EAGAIN,
                    "the jail's git holds %s.lock; apply again, or if none is running there, "
                    "discard that file",
                    index);
    if (moves && read_committed(&sides, err) < 0)
        return -1;
    // Otherwise the jail's index is for another commit, and its changes arrive as unstaged ones.
    if (!checkout->has_index || !checkout->follows || checkout->host_moved_on)
        return 0;
    AUTO_BUFFER Buffer seen = {0};
    bool has_seen = seen_file(merge->jail.seen, index, &seen), sha256 = merge->tool.sha256;
    if (!moves && (index_is_same(&checkout->hosts_index, &checkout->jails_index, sha256) ||
                   (has_seen && index_is_same(&seen, &checkout->jails_index, sha256))))
        return 0;
    if (read_index(&sides, &checkout->jails_index, &sides.jails, err) < 0)
        return fail_context(err, "cannot read the jail's index");
    if (read_index(&sides, &checkout->hosts_index, &sides.hosts, err) < 0)
        return fail_context(err, "cannot read the host's index");
    if (has_seen && index_is_same(&seen, &checkout->hosts_index, sha256))
        sides.seen = sides.hosts;
    else if (has_seen && read_index(&sides, &seen, &sides.seen, err) < 0)
        return fail_context(err, "cannot read the index that the jail started from");
    table_sort(&sides.tree);
    return write_merged(&sides, err);
}
