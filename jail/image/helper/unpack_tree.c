// Finding, making and removing folders of the tree, and telling the present layer from those below.
#include "jail/image/helper/unpack_tree.h"

#include "jail/base/fd.h"
#include "jail/base/memory.h"
#include "jail/config/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

// The flags in Tree.written.
enum {
    LISTED = 1, // the layer has an entry for it
    PARENT = 2, // the layer has written below it
    IS_NEW = 4, // as Level.is_new
};

enum { MAX_SYMLINKS = 40, MAX_STEPS = 4 * TREE_MAX_DEPTH, DEFAULT_MODE = 0755 };

static void mark(Tree *tree, const Level *parent, const char *name, unsigned flags) {
    if (!parent->is_new)
        marks_add(&tree->written, marks_key(parent->key, name), flags);
}

static unsigned flags_of(const Tree *tree, const Level *parent, const char *name) {
    return parent->is_new ? LISTED | IS_NEW
                          : marks_get(&tree->written, marks_key(parent->key, name));
}

static int restore_time(Level *level, Error *err) {
    if (level->changed && futimens(level->fd, (struct timespec[]){level->mtime, level->mtime}) < 0)
        return fail_errno(err, "cannot set the time of the folder %s", level->name);
    level->changed = false;
    return 0;
}

static int leave_to(Tree *tree, size_t depth, Error *err) {
    for (; tree->depth > depth; tree->depth--) {
        if (restore_time(tree_here(tree), err) < 0)
            return -1;
        fd_close(&tree_here(tree)->fd);
    }
    return 0;
}

// Opens `name` in the folder at `depth`, and makes it the current one. Returns 1, or -1, or 0 with
// errno ENOENT or ENOTDIR.
static int enter(Tree *tree, size_t depth, const char *name, Error *err) {
    const Level *parent = &tree->levels[depth];
    AUTO_CLOSE int fd = openat(parent->fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    if (depth == TREE_MAX_DEPTH)
        return fail(err, ENAMETOOLONG, "it lies more than %d folders deep", TREE_MAX_DEPTH);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, "cannot open the folder %s", name);
    if (leave_to(tree, depth, err) < 0)
        return -1;
    Level *level = &tree->levels[++tree->depth];
    *level = (Level){.fd = fd_take(&fd),
                     .key = marks_key(parent->key, name),
                     .mtime = status.st_mtim,
                     .is_new = flags_of(tree, parent, name) & IS_NEW};
    memcpy(level->name, name, strnlen(name, NAME_MAX));
    return 1;
}

int tree_clear_xattrs(Tree *tree, Error *err) {
    static char names[XATTR_LIST_MAX];
    int fd = tree_here(tree)->fd;
    ssize_t length = flistxattr(fd, names, sizeof names);
    if (length < 0 && errno != ENOTSUP)
        return fail_errno(err, "cannot list a folder's attributes");
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1)
        if (strncmp(names + at, "user.", strlen("user.")) == 0 && fremovexattr(fd, names + at) < 0)
            return fail_errno(err, "cannot remove the attribute %s", names + at);
    return 0;
}

// For a folder that no entry describes.
static int set_default_owner_and_mode(Tree *tree, Error *err) {
    int fd = tree_here(tree)->fd;
    if ((!tree->options.one_id && fchown(fd, 0, 0) < 0) || fchmod(fd, DEFAULT_MODE) < 0)
        return fail_errno(err, "cannot give a folder to the image's root");
    return 0;
}

int tree_open(Tree *tree, int top, TreeOptions options, uint64_t random, Error *err) {
    *tree = (Tree){.options = options};
    tree->levels[0] = (Level){.fd = top, .key = random, .is_new = true, .name = "/"};
    clock_gettime(CLOCK_REALTIME, &tree->levels[0].mtime);
    // Every file would inherit an ACL that the folder got from its own parent.
    static const char *const acls[] = {"system.posix_acl_default", "system.posix_acl_access"};
    for (size_t i = 0; i < COUNT(acls); i++)
        if (fremovexattr(top, acls[i]) < 0 && errno != ENODATA && errno != ENOTSUP)
            return fail_errno(err, "cannot remove the folder's ACL");
    return set_default_owner_and_mode(tree, err);
}

int tree_end_layer(Tree *tree, Error *err) {
    marks_free(&tree->written);
    tree->levels[0].is_new = false;
    return leave_to(tree, 0, err) < 0 ? -1 : restore_time(tree_here(tree), err);
}

void tree_close(Tree *tree) {
    for (size_t i = 0; i <= tree->depth; i++)
        fd_close(&tree->levels[i].fd);
    marks_free(&tree->written);
    marks_free(&tree->devices);
}

int tree_fail_too_large(const Tree *tree, Error *err) {
    return fail(err, EFBIG,
                "the image unpacks to more than %s; " TREE_SIZE_VARIABLE " sets this cap",
                units_size_text(tree->options.max_bytes).text);
}

int tree_count(Tree *tree, uint64_t bytes, Error *err) {
    if (bytes > tree->options.max_bytes - tree->seen_bytes)
        return tree_fail_too_large(tree, err);
    tree->seen_bytes += bytes;
    if (++tree->seen_entries > tree->options.max_entries)
        return fail(err, EFBIG,
                    "the image has more than %" PRIu64 " entries; " TREE_ENTRIES_VARIABLE
                    " sets this cap",
                    tree->options.max_entries);
    return 0;
}

void tree_added(Tree *tree, const char *name, uint64_t bytes) {
    tree_here(tree)->changed = true;
    mark(tree, tree_here(tree), name, LISTED);
    tree->size.files++;
    tree->size.bytes += bytes;
}

// Makes and enters a folder where nothing is. Returns 1 or -1.
static int make_folder(Tree *tree, const char *name, Error *err) {
    if (mkdirat(tree_here(tree)->fd, name, DEFAULT_MODE) < 0)
        return fail_errno(err, "cannot create the folder %s", name);
    tree_added(tree, name, 0);
    mark(tree, tree_here(tree), name, IS_NEW);
    int entered = enter(tree, tree->depth, name, err);
    return entered ? entered : fail_errno(err, "cannot open the folder %s", name);
}

int tree_add_folder(Tree *tree, const char *name, Error *err) {
    mark(tree, tree_here(tree), name, LISTED);
    int entered = enter(tree, tree->depth, name, err);
    if (entered)
        return entered < 0 ? -1 : 0;
    return errno == ENOTDIR && tree_remove(tree, name, err) < 0 ? -1 : make_folder(tree, name, err);
}

// Calls `remove` for each name in the current folder.
static int remove_each(Tree *tree, int (*remove)(Tree *, const char *, Error *), Error *err) {
    AUTO_CLOSEDIR DIR *listing = dir_open(tree_here(tree)->fd, ".");
    for (const struct dirent *entry; listing && (entry = dir_next(listing));)
        if (remove(tree, entry->d_name, err) < 0)
            return -1;
    return !listing || errno ? fail_errno(err, "cannot list %s", tree_here(tree)->name) : 0;
}

int tree_remove(Tree *tree, const char *name, Error *err) {
    size_t depth = tree->depth;
    Level *parent = tree_here(tree);
    struct stat status;
    if (fstatat(parent->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "cannot examine %s", name);
    bool is_folder = S_ISDIR(status.st_mode);
    int entered = is_folder ? enter(tree, depth, name, err) : 0;
    if (entered < 0 ||
        (entered && (remove_each(tree, tree_remove, err) < 0 || leave_to(tree, depth, err) < 0)))
        return -1;
    if (unlinkat(parent->fd, name, is_folder ? AT_REMOVEDIR : 0) < 0)
        return fail_errno(err, "cannot remove %s", name);
    parent->changed = true;
    tree->size.files--;
    if (S_ISREG(status.st_mode) && status.st_nlink == 1)
        tree->size.bytes -= (uint64_t)status.st_size;
    return 0;
}

// Afterwards the folder counts as new, so a repeated whiteout costs nothing.
static int whiteout_all(Tree *tree, Error *err) {
    Level *level = tree_here(tree);
    if (!level->is_new && remove_each(tree, tree_whiteout, err) < 0)
        return -1;
    level->is_new = true;
    if (tree->depth)
        mark(tree, level - 1, level->name, IS_NEW);
    return 0;
}

int tree_opaque(Tree *tree, const char *name, Error *err) {
    int entered = *name ? enter(tree, tree->depth, name, err) : 1;
    return entered <= 0 ? entered : whiteout_all(tree, err);
}

int tree_whiteout(Tree *tree, const char *name, Error *err) {
    size_t depth = tree->depth;
    unsigned flags = flags_of(tree, tree_here(tree), name);
    if (!(flags & (LISTED | PARENT)))
        return tree_remove(tree, name, err);
    int entered = enter(tree, depth, name, err);
    if (entered <= 0)
        return entered;
    // Had the whiteout come first, this folder would have been made as a missing parent.
    if (!(flags & LISTED) &&
        (set_default_owner_and_mode(tree, err) < 0 || tree_clear_xattrs(tree, err) < 0))
        return -1;
    return whiteout_all(tree, err) < 0 ? -1 : leave_to(tree, depth, err);
}

typedef struct {
    Walk walk;
    char *rest;   // the part of the path that is still to go; it lies at the end of `text`
    size_t depth; // of the folder reached so far, which may be above the current one
    int symlinks;
    char text[2 * PATH_MAX];
} Walker;

// Puts the target of the symlink `name` before the rest of the path. Returns 1, or 0 if it is no
// symlink, or -1.
static int follow(const Tree *tree, Walker *walker, const char *name, Error *err) {
    char target[PATH_MAX];
    ssize_t length = readlinkat(tree->levels[walker->depth].fd, name, target, sizeof target);
    if (length <= 0)
        return errno == EINVAL ? 0 : fail_errno(err, "cannot read the symlink %s", name);
    if (++walker->symlinks > MAX_SYMLINKS || length >= walker->rest - walker->text)
        return fail(err, ELOOP, "its path leads through too many symlinks");
    *--walker->rest = '/';
    walker->rest = memcpy(walker->rest - length, target, (size_t)length);
    if (target[0] == '/')
        walker->depth = 0;
    return 1;
}

// Goes one name further. Returns as tree_walk() does.
static int step(Tree *tree, Walker *walker, const char *name, Error *err) {
    const Level *parent = &tree->levels[walker->depth];
    bool is_open = walker->depth < tree->depth && strcmp(parent[1].name, name) == 0;
    int entered = is_open ? 1 : enter(tree, walker->depth, name, err);
    if (entered < 0)
        return -1;
    if (!entered) {
        bool exists = errno == ENOTDIR;
        bool is_own = exists && flags_of(tree, parent, name) & LISTED;
        // A whiteout is about the layers below, and those never had this symlink.
        if (is_own && walker->walk == WALK_WHITEOUT)
            return 0;
        int followed = exists ? follow(tree, walker, name, err) : 0;
        if (followed || walker->walk != WALK_CREATE)
            return followed;
        if (is_own)
            return fail(err, ENOTDIR, "%s is not a folder", name);
        if (tree_count(tree, 0, err) < 0 || leave_to(tree, walker->depth, err) < 0 ||
            (exists && tree_remove(tree, name, err) < 0) || make_folder(tree, name, err) < 0 ||
            set_default_owner_and_mode(tree, err) < 0)
            return -1;
    }
    if (walker->walk == WALK_CREATE)
        mark(tree, parent, name, PARENT);
    walker->depth++;
    return 1;
}

int tree_walk(Tree *tree, const char *path, Walk walk, Error *err) {
    Walker walker; // not zeroed: it is large, and this runs for every entry
    size_t size = strlen(path) + 1;
    if (size > PATH_MAX)
        return fail(err, ENAMETOOLONG, "its path is longer than %d bytes", PATH_MAX - 1);
    walker.rest = memcpy(walker.text + sizeof walker.text - size, path, size);
    walker.walk = walk;
    walker.depth = 0;
    walker.symlinks = 0;
    for (int steps = 0; *(walker.rest += strspn(walker.rest, "/")); steps++) {
        char name[NAME_MAX + 1];
        size_t length = strcspn(walker.rest, "/");
        if (length > NAME_MAX)
            return fail(err, ENAMETOOLONG, "a name is longer than %d bytes", NAME_MAX);
        if (steps == MAX_STEPS)
            return fail(err, ELOOP, "its path leads through too many symlinks");
        *(char *)mempcpy(name, walker.rest, length) = '\0';
        walker.rest += length;
        if (strcmp(name, "..") == 0) {
            walker.depth -= walker.depth > 0;
        } else if (strcmp(name, ".") != 0) {
            int found = step(tree, &walker, name, err);
            if (found <= 0)
                return found;
        }
    }
    return leave_to(tree, walker.depth, err) < 0 ? -1 : 1;
}
