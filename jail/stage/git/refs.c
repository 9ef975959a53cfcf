#include "jail/stage/git/refs.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/git/layout.h"
#include "jail/stage/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64, MOST_NAME_BYTES = 1024, MOST_VALUE_BYTES = 2048 };

typedef struct {
    Arena *arena;
    int folder;
    Refs *refs;
    Error *err;
} Reader;

// The rules of git-check-ref-format(1).
bool ref_name_is_valid(const char *name) {
    size_t length = strlen(name);
    if (!length || length > MOST_NAME_BYTES || strchr("./", name[0]) ||
        strchr("./", name[length - 1]) || strpbrk(name, " ~^:?*[\\\x7f"))
        return false;
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ')
            return false;
    const char *lock = strstr(name, ".lock/");
    bool ends_in_lock = length > 5 && strcmp(name + length - 5, ".lock") == 0;
    return !lock && !ends_in_lock && !strstr(name, "..") && !strstr(name, "/.") &&
           !strstr(name, "//") && !strstr(name, "@{");
}

bool ref_is_id(const char *value) {
    size_t digits = value ? strspn(value, "0123456789abcdef") : 0;
    return (digits == SHA1_DIGITS || digits == SHA256_DIGITS) && !value[digits];
}

const char *ref_target(const char *value) {
    return value && strncmp(value, "ref: ", 5) == 0 ? value + 5 : NULL;
}

static int read_file(const Reader *reader, const char *path, Buffer *text) {
    int64_t ctime = 0;
    int found = git_read_file(reader->folder, path, text, &ctime);
    if (ctime > reader->refs->newest)
        reader->refs->newest = ctime;
    return found < 0 ? fail_errno(reader->err, "cannot read %s", path) : found;
}

static int read_loose(const Reader *reader, const char *name) {
    AUTO_BUFFER Buffer text = {0};
    int found = read_file(reader, name, &text);
    size_t length = strcspn(buffer_text(&text), "\r\n");
    if (found > 0)
        table_add(reader->arena, &reader->refs->loose, name,
                  arena_strndup(reader->arena, text.data, length < MOST_VALUE_BYTES ? length : 0));
    return found < 0 ? -1 : 0;
}

// Adds the paths in a folder that are valid names. Returns 1, or 0 if `path` is no folder.
static int list(const Reader *reader, const char *path, Strings *paths) {
    AUTO_CLOSE int folder = stage_open(reader->folder, path, O_PATH | O_DIRECTORY);
    AUTO_CLOSEDIR DIR *listing = folder < 0 ? NULL : dir_open(folder, ".");
    if (!listing && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    for (const struct dirent *entry; listing && (entry = dir_next(listing));) {
        char *below = path_join(reader->arena, path, entry->d_name);
        if (ref_name_is_valid(below))
            ARENA_PUSH(reader->arena, paths->items, paths->count, below);
    }
    return errno ? fail_errno(reader->err, "cannot list %s", path) : 1;
}

static int read_checkout(const Reader *reader, const char *checkout) {
    strings_add(reader->arena, &reader->refs->checkouts, checkout);
    if (read_loose(reader, path_join(reader->arena, checkout, "HEAD")) < 0)
        return -1;
    Strings paths = {0}; // grows while it is walked
    strings_add(reader->arena, &paths, path_join(reader->arena, checkout, "refs"));
    for (size_t i = 0; i < paths.count; i++) {
        int is_folder = list(reader, paths.items[i], &paths);
        if (is_folder < 0 || (!is_folder && i > 0 && read_loose(reader, paths.items[i]) < 0))
            return -1;
    }
    return 0;
}

// The name on a line "ID NAME" of packed-refs; NULL for a comment, or the "^ID" that follows a tag.
static char *packed_name(Arena *arena, const char *line) {
    size_t length = strcspn(line, "\n"), id = strcspn(line, " \n");
    return strchr("#^", line[0]) || id == length
               ? NULL
               : arena_strndup(arena, line + id + 1, length - id - 1);
}

static const char *next_line(const char *line) {
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static int read_packed(const Reader *reader) {
    AUTO_BUFFER Buffer text = {0};
    if (read_file(reader, "packed-refs", &text) < 0)
        return -1;
    for (const char *line = buffer_text(&text); *line; line = next_line(line)) {
        const char *name = packed_name(reader->arena, line);
        if (name && path_below("refs", name) && strchr(name, '/') && ref_name_is_valid(name))
            table_add(reader->arena, &reader->refs->packed, name,
                      arena_strndup(reader->arena, line, strcspn(line, " ")));
    }
    // Refuse a truncated file, or the missing refs would count as deleted.
    if (text.length && (text.data[text.length - 1] != '\n' || strlen(text.data) < text.length))
        return fail(reader->err, EBADMSG, "packed-refs is cut short");
    return 0;
}

// Loose refs are read before packed-refs. `git pack-refs` removes a loose ref only after packing
// it, so in this order a concurrent run cannot hide one.
int refs_read(Arena *arena, int folder, Refs *refs, Error *err) {
    const Reader reader = {arena, folder, refs, err};
    Strings worktrees = {0};
    *refs = (Refs){0};
    if (folder < 0)
        return 0;
    if (read_checkout(&reader, "") < 0 || list(&reader, "worktrees", &worktrees) < 0)
        return -1;
    for (size_t i = 0; i < worktrees.count; i++)
        if (read_checkout(&reader, worktrees.items[i]) < 0)
            return -1;
    if (read_packed(&reader) < 0)
        return -1;
    table_sort(&refs->loose);
    table_sort(&refs->packed);
    table_add_names(arena, &refs->all, &refs->loose);
    table_add_names(arena, &refs->all, &refs->packed);
    table_sort(&refs->all);
    for (size_t i = 0; i < refs->all.count; i++) {
        Row *row = &refs->all.rows[i];
        const char *loose = table_get(&refs->loose, row->name);
        row->value = loose ? loose : table_get(&refs->packed, row->name);
    }
    return 0;
}

void refs_filter_packed(Buffer *out, const char *packed, const Table *deleted, const Table *added) {
    AUTO_ARENA Arena arena = {0};
    bool kept = true;
    for (const char *line = packed; *line; line = next_line(line)) {
        const char *name = packed_name(&arena, line);
        // Drop the header line when adding refs: it says that the file is sorted, and they are
        // appended out of order.
        if (line[0] != '^')
            kept = name ? !table_get(deleted, name) : !added->count;
        if (kept)
            buffer_add(out, line, (size_t)(next_line(line) - line));
    }
    for (size_t i = 0; i < added->count; i++)
        buffer_printf(out, "%s %s\n", added->rows[i].value, added->rows[i].name);
}
