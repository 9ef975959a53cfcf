// libarchive parses the tar format. This file decides what each entry means, and writes it.
#include "jail/image/helper/unpack_layer.h"

#include "jail/base/fd.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define WHITEOUT ".wh."
#define AUFS_PRIVATE ".wh..wh."
#define OPAQUE ".wh..wh..opq"

enum {
    MAX_ID = 65535,
    NOBODY = 65534,
    MAX_PADDING = 16 << 20,     // after the last entry
    LEAST_HOLE = 64 << 10,      // a shorter run of zeros is written out
    WRITE_BACK_BYTES = 4 << 20, // a large file goes to disk in such steps while it is written
};

typedef struct {
    Tree *tree;
    struct archive *archive;
    struct archive_entry *entry;
    LayerRead read;
    void *source;
    bool ended;
    Error read_error; // its code is 0 unless `read` has failed
} Layer;

// A path without "." and "..", split before its last name. Both parts are "" for the top folder.
typedef struct {
    const char *folder, *name;
    char text[PATH_MAX + 1];
} Path;

typedef struct {
    uid_t uid;
    gid_t gid;
    mode_t mode;
    struct timespec times[2];
} Metadata;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static void split_last(Path *path) {
    char *slash = strrchr(path->text, '/');
    path->folder = path->text;
    path->name = slash ? slash + 1 : "";
    if (slash)
        *slash = '\0';
}

// As in Docker, ".." cancels the name before it, whether or not that is a symlink.
static int parse_path(Path *path, const char *text, Error *err) {
    if (strlen(text) >= PATH_MAX)
        return fail(err, ENAMETOOLONG, "the path is longer than %d bytes", PATH_MAX - 1);
    char *end = path->text;
    for (size_t length; *(text += strspn(text, "/")); text += length) {
        length = strcspn(text, "/");
        if (length == 2 && starts_with(text, "..")) {
            end = memrchr(path->text, '/', (size_t)(end - path->text));
            if (!end)
                return fail(err, EINVAL, "the path leads outside the image");
        } else if (length != 1 || *text != '.') {
            *end++ = '/';
            end = mempcpy(end, text, length);
        }
    }
    *end = '\0';
    split_last(path);
    return 0;
}

static int fail_archive(const Layer *layer, Error *err) {
    const char *cause = archive_error_string(layer->archive);
    if (!layer->read_error.code)
        return fail(err, EINVAL, "bad tar archive: %s", cause ? cause : "it is cut short");
    *err = layer->read_error;
    return -1;
}

static Metadata metadata_of(const Layer *layer) {
    struct archive_entry *entry = layer->entry;
    uint64_t uid = (uint64_t)archive_entry_uid(entry), gid = (uint64_t)archive_entry_gid(entry);
    struct timespec time = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    mode_t mode = archive_entry_perm(entry) & ALLPERMS;
    // A set-id bit was meant for the id that cannot be had, and not for nobody.
    mode &= ~(mode_t)((uid > MAX_ID ? S_ISUID : 0) | (gid > MAX_ID ? S_ISGID : 0));
    if (layer->tree->options.one_id)
        mode |= archive_entry_filetype(entry) == AE_IFDIR ? S_IRWXU : S_IRUSR;
    return (Metadata){.uid = uid > MAX_ID ? NOBODY : (uid_t)uid,
                      .gid = gid > MAX_ID ? NOBODY : (gid_t)gid,
                      .mode = mode,
                      .times = {time, time}};
}

// Other namespaces hold capabilities, ACLs and security labels, which a jail cannot honour, and
// overlayfs would obey its own attributes.
static bool is_kept_xattr(const char *name) {
    return starts_with(name, "user.") && !starts_with(name, "user.overlay.");
}

static int set_xattrs(const Layer *layer, int fd, Error *err) {
    const char *name = NULL;
    const void *value = NULL;
    size_t size = 0;
    archive_entry_xattr_reset(layer->entry);
    while (archive_entry_xattr_next(layer->entry, &name, &value, &size) == ARCHIVE_OK)
        if (is_kept_xattr(name) && fsetxattr(fd, name, value, size, 0) < 0 && errno != ENOTSUP)
            return fail_errno(err, "cannot set its attribute %s", name);
    return 0;
}

// The mode comes last, since chown clears the set-id bits.
static int set_metadata(const Layer *layer, int fd, const Metadata *metadata, bool has_mode,
                        Error *err) {
    if (!layer->tree->options.one_id && fchown(fd, metadata->uid, metadata->gid) < 0)
        return fail_errno(err, "cannot set its owner to %u:%u", metadata->uid, metadata->gid);
    if (set_xattrs(layer, fd, err) < 0)
        return -1;
    return !has_mode && fchmod(fd, metadata->mode) < 0 ? fail_errno(err, "cannot set its mode") : 0;
}

static int add_folder(const Layer *layer, const char *name, Error *err) {
    Tree *tree = layer->tree;
    Metadata metadata = metadata_of(layer);
    int made = *name ? tree_add_folder(tree, name, err) : 0;
    if (made < 0 || (!made && tree_clear_xattrs(tree, err) < 0))
        return -1;
    tree_here(tree)->mtime = metadata.times[1];
    tree_here(tree)->changed = true;
    return set_metadata(layer, tree_here(tree)->fd, &metadata, false, err);
}

static bool is_hole(const char *data, size_t size) {
    return size >= LEAST_HOLE && !data[0] && memcmp(data, data + 1, size - 1) == 0;
}

static int write_contents(const Layer *layer, int fd, off_t size, Error *err) {
    off_t end = 0, written_back = 0;
    for (;;) {
        const void *data = NULL;
        size_t length = 0;
        la_int64_t offset = 0;
        int status = archive_read_data_block(layer->archive, &data, &length, &offset);
        if (status == ARCHIVE_EOF)
            break;
        if (status != ARCHIVE_OK)
            return fail_archive(layer, err);
        if (!length || is_hole(data, length))
            continue;
        if (offset < end || offset > size || length > (size_t)(size - offset))
            return fail(err, EINVAL, "its sparse map does not fit its size");
        if ((offset != end && lseek(fd, offset, SEEK_SET) < 0) ||
            fd_write_all(fd, data, length) < 0)
            return fail_errno(err, "cannot write it");
        end = offset + (off_t)length;
        if (end - written_back >= WRITE_BACK_BYTES) {
            // Only a head start: the flush at the end waits, and reports any failure.
            (void)sync_file_range(fd, written_back, end - written_back, SYNC_FILE_RANGE_WRITE);
            written_back = end;
        }
    }
    return end < size && ftruncate(fd, size) < 0 ? fail_errno(err, "cannot set its size") : 0;
}

static int add_file(const Layer *layer, const char *name, Error *err) {
    Tree *tree = layer->tree;
    Metadata metadata = metadata_of(layer);
    off_t size = archive_entry_size(layer->entry);
    mode_t mode = metadata.mode & ACCESSPERMS;
    // Never into an old file: that may have other names, which keep the old contents.
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    AUTO_CLOSE int fd = openat(tree_here(tree)->fd, name, flags, mode);
    if (fd < 0 && errno == EEXIST) {
        if (tree_remove(tree, name, err) < 0)
            return -1;
        fd = openat(tree_here(tree)->fd, name, flags, mode);
    }
    if (fd < 0)
        return fail_errno(err, "cannot create it");
    tree_added(tree, name, (uint64_t)size);
    if (write_contents(layer, fd, size, err) < 0 ||
        set_metadata(layer, fd, &metadata, mode == metadata.mode, err) < 0)
        return -1;
    return futimens(fd, metadata.times) < 0 ? fail_errno(err, "cannot set its time") : 0;
}

static int add_symlink_or_fifo(const Layer *layer, const char *name, bool is_fifo, Error *err) {
    Tree *tree = layer->tree;
    Metadata metadata = metadata_of(layer);
    const char *target = archive_entry_symlink(layer->entry);
    int folder = tree_here(tree)->fd;
    if (!is_fifo && (!target || !*target))
        return fail(err, EINVAL, "it is a symlink without a target");
    if (tree_remove(tree, name, err) < 0)
        return -1;
    if ((is_fifo ? mkfifoat(folder, name, 0) : symlinkat(target, folder, name)) < 0)
        return fail_errno(err, "cannot create it");
    tree_added(tree, name, 0);
    if (!tree->options.one_id &&
        fchownat(folder, name, metadata.uid, metadata.gid, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(err, "cannot set its owner to %u:%u", metadata.uid, metadata.gid);
    if ((is_fifo && fchmodat(folder, name, metadata.mode, 0) < 0) ||
        utimensat(folder, name, metadata.times, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(err, "cannot set its mode and time");
    return 0;
}

// It still replaces what had its name.
static int skip_device(Tree *tree, const char *name, Error *err) {
    marks_add(&tree->devices, marks_key(tree_here(tree)->key, name), 1);
    return tree_remove(tree, name, err);
}

// The file keeps its owner, mode and time, whatever the link's own header says.
static int add_hard_link(Tree *tree, const Path *path, const char *target_text, Error *err) {
    Path target;
    int found = parse_path(&target, target_text, err);
    if (found < 0 || (found = tree_walk(tree, target.folder, WALK_FIND, err)) < 0)
        return fail_context(err, "its target %.200s", target_text);
    bool is_device = marks_get(&tree->devices, marks_key(tree_here(tree)->key, target.name));
    AUTO_CLOSE int from = openat(tree_here(tree)->fd, ".", O_PATH | O_CLOEXEC);
    struct stat wanted, present;
    bool exists =
        found && from >= 0 && fstatat(from, target.name, &wanted, AT_SYMLINK_NOFOLLOW) == 0;
    if (!found || (!exists && from >= 0 && errno == ENOENT && !is_device))
        return fail(err, ENOENT, "it is a hard link to %.200s, which is not in the image",
                    target_text);
    if (!exists && errno != ENOENT)
        return fail_errno(err, "cannot examine its target %.200s", target_text);
    if (tree_walk(tree, path->folder, WALK_CREATE, err) < 0)
        return -1;
    if (!exists)
        return skip_device(tree, path->name, err);
    if (S_ISDIR(wanted.st_mode))
        return fail(err, EISDIR, "it is a hard link to the folder %.200s", target_text);
    int folder = tree_here(tree)->fd;
    // GNU tar writes a file that it is given twice as a link to itself.
    if (fstatat(folder, path->name, &present, AT_SYMLINK_NOFOLLOW) == 0 &&
        present.st_ino == wanted.st_ino)
        tree->size.files--;
    else if (tree_remove(tree, path->name, err) < 0)
        return -1;
    else if (linkat(from, target.name, folder, path->name, 0) < 0)
        return fail_errno(err, "cannot link it to %.200s", target_text);
    tree_added(tree, path->name, 0);
    return 0;
}

static int apply_whiteout(Tree *tree, Path *path, Error *err) {
    const char *name = path->name + strlen(WHITEOUT);
    bool is_opaque = strcmp(path->name, OPAQUE) == 0;
    if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return fail(err, EINVAL, "it is a whiteout that names no file");
    if (is_opaque)
        split_last(path);
    int found = tree_walk(tree, path->folder, WALK_WHITEOUT, err);
    if (found <= 0)
        return found;
    return is_opaque ? tree_opaque(tree, path->name, err) : tree_whiteout(tree, name, err);
}

static int apply_entry(const Layer *layer, const char *text, Error *err) {
    Tree *tree = layer->tree;
    const char *link = archive_entry_hardlink(layer->entry);
    mode_t type = link ? 0 : archive_entry_filetype(layer->entry);
    Path path;
    if (tree_count(tree, (uint64_t)archive_entry_size(layer->entry), err) < 0 ||
        parse_path(&path, text, err) < 0)
        return -1;
    if (strstr(path.folder, "/" AUFS_PRIVATE))
        return 0;
    if (strstr(path.folder, "/" WHITEOUT))
        return fail(err, EINVAL, "it lies inside a whiteout");
    if (starts_with(path.name, WHITEOUT))
        return apply_whiteout(tree, &path, err);
    if (!*path.name && type != AE_IFDIR)
        return fail(err, ENOTDIR, "the image's top must be a folder");
    if (link)
        return add_hard_link(tree, &path, link, err);
    if (tree_walk(tree, path.folder, WALK_CREATE, err) < 0)
        return -1;
    switch (type) {
    case AE_IFDIR:
        return add_folder(layer, path.name, err);
    case AE_IFREG:
        return add_file(layer, path.name, err);
    case AE_IFLNK:
    case AE_IFIFO:
        return add_symlink_or_fifo(layer, path.name, type == AE_IFIFO, err);
    case AE_IFCHR:
    case AE_IFBLK:
        return skip_device(tree, path.name, err);
    default:
        return fail(err, EINVAL, "it is of an unknown type");
    }
}

static la_ssize_t read_more(struct archive *archive, void *argument, const void **data) {
    (void)archive;
    Layer *layer = argument;
    if (layer->ended || layer->read_error.code)
        return layer->ended ? 0 : -1;
    ssize_t length = layer->read(layer->source, data, &layer->read_error);
    layer->ended = length == 0;
    return length;
}

// In the C locale libarchive warns of every name that is not ASCII, and then gives its exact bytes.
// That is what we want: in a UTF-8 locale it would normalize them.
static bool is_harmless_warning(struct archive *archive) {
    const char *text = archive_error_string(archive);
    return text && strstr(text, "can't be converted");
}

static int apply_entries(Layer *layer, Error *err) {
    if (archive_read_support_format_tar(layer->archive) != ARCHIVE_OK ||
        archive_read_support_format_empty(layer->archive) != ARCHIVE_OK ||
        archive_read_open(layer->archive, layer, NULL, read_more, NULL) != ARCHIVE_OK)
        return fail_archive(layer, err);
    for (;;) {
        int status = archive_read_next_header(layer->archive, &layer->entry);
        if (status == ARCHIVE_EOF)
            return layer->read_error.code ? fail_archive(layer, err) : 0;
        if (status != ARCHIVE_OK &&
            !(status == ARCHIVE_WARN && is_harmless_warning(layer->archive)))
            return fail_archive(layer, err);
        const char *path = archive_entry_pathname(layer->entry);
        if (!path)
            return fail(err, EINVAL, "bad tar archive: an entry has no name");
        if (apply_entry(layer, path, err) < 0)
            return fail_context(err, "%.200s", path);
    }
}

// The digest covers it too.
static int read_padding(Layer *layer, Error *err) {
    const void *data = NULL;
    for (ssize_t total = 0, length; !layer->ended; total += length) {
        if ((length = read_more(layer->archive, layer, &data)) < 0)
            return fail_archive(layer, err);
        if (total > MAX_PADDING)
            return fail(err, EFBIG, "more than %dM follow the end of its tar archive",
                        MAX_PADDING >> 20);
    }
    return 0;
}

int layer_apply(Tree *tree, LayerRead read, void *source, Error *err) {
    Layer layer = {.tree = tree, .archive = archive_read_new(), .read = read, .source = source};
    if (!layer.archive)
        return fail(err, ENOMEM, "out of memory");
    bool failed = apply_entries(&layer, err) < 0 || read_padding(&layer, err) < 0;
    archive_read_free(layer.archive);
    return failed ? -1 : tree_end_layer(tree, err);
}
