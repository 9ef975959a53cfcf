#include "cli/review/patch_parts.h"

#include "jail/base/fd.h"
#include "jail/base/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// A larger file goes as binary data, and one past git's own limit is only named.
enum { MAX_TEXT = 16 << 20, MAX_BLOB = 512 << 20 };

void patch_add_path(Buffer *out, const char *prefix, const char *path) {
    size_t start = out->length;
    buffer_printf(out, "\"%s", prefix);
    bool needs_quotes = false;
    for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
        bool plain = *at >= ' ' && *at < 0x7f && *at != '"' && *at != '\\';
        buffer_printf(out, plain ? "%c" : "\\%03o", *at);
        needs_quotes |= !plain;
    }
    buffer_add_byte(out, '"');
    if (!needs_quotes) {
        buffer_set_length(out, start);
        buffer_printf(out, "%s%s", prefix, path);
    }
}

static void blob_close(Blob *blob) {
    fd_close(&blob->fd);
    buffer_free(&blob->bytes);
}

static int blob_read(int root, const char *path, const Node *node, Blob *blob, Error *err) {
    if (!S_ISREG(node->mode) && !S_ISLNK(node->mode))
        return 0;
    *blob = (Blob){.mode = node->mode, .size = node->size};
    blob->fd = stage_open(root, path, S_ISLNK(node->mode) ? O_PATH | O_NOFOLLOW : O_RDONLY);
    ssize_t length = blob->fd < 0 ? -1 : 0;
    if (blob->fd >= 0 && S_ISLNK(node->mode) &&
        (length = readlinkat(blob->fd, "", buffer_reserve(&blob->bytes, PATH_MAX), PATH_MAX)) > 0)
        buffer_set_length(&blob->bytes, (size_t)length);
    if (length < 0 || (S_ISREG(node->mode) && node->size <= MAX_TEXT &&
                       buffer_read_fd(&blob->bytes, blob->fd, MAX_TEXT) < 0))
        return fail_errno(err, "cannot read it");
    if (node->size <= MAX_TEXT) {
        fd_close(&blob->fd);
        blob->size = blob->bytes.length;
    }
    return 0;
}

static bool is_binary(const Patch *patch, const Blob *blob) {
    const Buffer *bytes = &blob->bytes;
    return blob->fd >= 0 || strlen(buffer_text(bytes)) < bytes->length ||
           (patch->utf8_only && !utf8_valid(bytes->data, bytes->length));
}

// All that git knows of a mode.
static unsigned git_mode(mode_t mode) {
    if (S_ISLNK(mode))
        return S_IFLNK;
    return S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
}

static void add_header(Patch *patch, const char *old_name, const char *new_name, const Blob *before,
                       const Blob *after) {
    patch_printf(patch, STYLE_HEADER, "diff --git %s %s", old_name, new_name);
    if (!before->mode) {
        patch_printf(patch, STYLE_HEADER, "new file mode %o", git_mode(after->mode));
    } else if (!after->mode) {
        patch_printf(patch, STYLE_HEADER, "deleted file mode %o", git_mode(before->mode));
    } else if (git_mode(before->mode) != git_mode(after->mode)) {
        patch_printf(patch, STYLE_HEADER, "old mode %o", git_mode(before->mode));
        patch_printf(patch, STYLE_HEADER, "new mode %o", git_mode(after->mode));
    }
}

static int add_contents(Patch *patch, const char *old_name, const char *new_name,
                        const Blob *before, const Blob *after, PatchCounts *counts, Error *err) {
    if (is_binary(patch, before) || is_binary(patch, after)) {
        counts->binary = true;
        if (!patch->for_terminal && !patch->commented && !patch->count_only) {
            patch_printf(patch, STYLE_PLAIN, "GIT binary patch");
            return patch_add_literal(patch, after, err) < 0 ? -1
                                                            : patch_add_literal(patch, before, err);
        }
        patch_printf(patch, STYLE_PLAIN, "Binary files %s and %s differ", old_name, new_name);
        return 0;
    }
    // A tab ends a name that has spaces.
    patch_printf(patch, STYLE_HEADER, "--- %s%s", old_name, strchr(old_name, ' ') ? "\t" : "");
    patch_printf(patch, STYLE_HEADER, "+++ %s%s", new_name, strchr(new_name, ' ') ? "\t" : "");
    patch_add_hunks(patch, before, after, counts);
    return 0;
}

static int add_file(Patch *patch, const char *path, const Blob *before, const Blob *after,
                    PatchCounts *counts, Error *err) {
    char old_id[BLOB_ID_SIZE], new_id[BLOB_ID_SIZE];
    AUTO_BUFFER Buffer old_name = {0};
    AUTO_BUFFER Buffer new_name = {0};
    if (!before->mode && !after->mode)
        return 0;
    if (blob_id(before, old_id, err) < 0 || blob_id(after, new_id, err) < 0)
        return -1;
    bool same = strcmp(old_id, new_id) == 0,
         same_mode = before->mode && after->mode && git_mode(before->mode) == git_mode(after->mode);
    if (same && same_mode)
        return 0;
    patch_add_path(&old_name, "a/", path);
    patch_add_path(&new_name, "b/", path);
    add_header(patch, old_name.data, new_name.data, before, after);
    if (same)
        return 0;
    if (same_mode)
        patch_printf(patch, STYLE_HEADER, "index %s..%s %o", old_id, new_id, git_mode(after->mode));
    else
        patch_printf(patch, STYLE_HEADER, "index %s..%s", old_id, new_id);
    if (!before->size && !after->size)
        return 0;
    return add_contents(patch, before->mode ? old_name.data : "/dev/null",
                        after->mode ? new_name.data : "/dev/null", before, after, counts, err);
}

// Whether `name` starts with `word`, and Windows would drop what follows.
static bool is_spelling_of(const char *name, const char *word) {
    size_t length = strlen(word);
    return strncasecmp(name, word, length) == 0 &&
           strchr("/\\:", name[length + strspn(name + length, ". ")]);
}

// One such path would make git refuse the whole patch, on any system.
static bool is_gits_own(const Change *change) {
    bool link = S_ISLNK(change->staged.mode) || S_ISLNK(change->host.mode);
    for (const char *name = change->path; name; name = strpbrk(name, "/\\"), name += name != NULL)
        if (is_spelling_of(name, ".git") || is_spelling_of(name, "git~1") ||
            (link && (is_spelling_of(name, ".gitmodules") || strncasecmp(name, "gitmod~", 7) == 0 ||
                      strncasecmp(name, "gi7eba~", 7) == 0)))
            return true;
    return false;
}

static bool is_special(const Change *change) {
    return node_is_special(&change->staged) || node_is_special(&change->host);
}

// What a reader has to know of a change, and git's format cannot say. NULL if there is nothing.
static const char *remark_on(const Change *change) {
    mode_t before = change->host.mode, after = change->staged.mode;
    if (change->denied)
        return "held back by a permission rule";
    if (is_special(change))
        return "not a file, folder or symlink";
    if (change->staged.size > MAX_BLOB || change->host.size > MAX_BLOB)
        return "too large for a patch";
    if (is_gits_own(change))
        return "git's own, which `git apply` refuses and `stockade apply` writes";
    if (S_ISDIR(before) != S_ISDIR(after) && !change->has_changes)
        return S_ISDIR(after) ? "a new empty folder" : "a deleted empty folder";
    return NULL;
}

static void add_remark(Patch *patch, const Change *change, const char *remark) {
    AUTO_BUFFER Buffer name = {0};
    patch_add_path(&name, "", change->path);
    patch_printf(patch, STYLE_RANGE, "# %s: %s", name.data, remark);
}

void patch_add_mode(Patch *patch, const Change *change) {
    char text[32];
    mode_t before = change->host.mode, after = change->staged.mode;
    mode_t usual = S_ISDIR(after) ? S_IFDIR | 0755 : git_mode(after);
    bool is_new = (before & S_IFMT) != (after & S_IFMT);
    mode_t changed = ((is_new ? usual : before) ^ after) & ACCESSPERMS;
    bool git_shows_it = S_ISREG(after) && (changed & S_IXUSR) && !(changed & 0666);
    if (!changed || git_shows_it || change->denied || !(S_ISREG(after) || S_ISDIR(after)))
        return;
    if (is_new)
        (void)snprintf(text, sizeof text, "new with mode %04o", after & ACCESSPERMS);
    else
        (void)snprintf(text, sizeof text, "mode %04o becomes %04o", before & ACCESSPERMS,
                       after & ACCESSPERMS);
    add_remark(patch, change, text);
}

static int add_blobs(Patch *patch, const Change *change, PatchCounts *counts, Error *err) {
    const Blob none = {.fd = -1};
    CLEANUP(blob_close) Blob before = none;
    CLEANUP(blob_close) Blob after = none;
    if (blob_read(patch->layer->host, change->path, &change->host, &before, err) < 0 ||
        blob_read(patch->layer->upper, change->path, &change->staged, &after, err) < 0)
        return -1;
    if (!before.mode || !after.mode || S_ISLNK(before.mode) == S_ISLNK(after.mode))
        return add_file(patch, change->path, &before, &after, counts, err);
    // To git, a change of type is a deletion and an addition.
    if (add_file(patch, change->path, &before, &none, counts, err) < 0)
        return -1;
    return add_file(patch, change->path, &none, &after, counts, err);
}

int patch_add(Patch *patch, const Change *change, PatchCounts *counts, Error *err) {
    const char *remark = remark_on(change);
    *counts =
        (PatchCounts){.binary = change->staged.size > MAX_BLOB || change->host.size > MAX_BLOB};
    if (change->conflict)
        add_remark(patch, change, "in conflict, because the host changed it too");
    if (remark)
        add_remark(patch, change, remark);
    patch_add_mode(patch, change);
    if (change->denied || counts->binary)
        return patch_flush(patch, err);
    patch->commented = is_gits_own(change) || is_special(change);
    int status = add_blobs(patch, change, counts, err);
    patch->commented = false;
    return status < 0 ? fail_context(err, "%s", change->path) : patch_flush(patch, err);
}
