// Finds files in a folder or an archive. An archive is read once, to list where each member lies;
// no member's name ever reaches the file system.
#include "jail/image/helper/local.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK = 1 << 17, MAX_MEMBERS = 65536, MAX_MEMBER_NAME = 512, MAX_LINKS = 8 };

typedef struct {
    Extent extent;
    const char *link; // the member that it stands for, or NULL
} Member;

struct archive *decompressor_new(void) {
    struct archive *reader = archive_read_new();
    if (!reader)
        _exit(EXIT_SETUP_FAILED);
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_bzip2(reader);
    return reader;
}

void decompressor_free(struct archive **reader) {
    archive_read_free(*reader);
}

const char *decompressor_error(struct archive *reader) {
    const char *text = archive_error_string(reader);
    return text ? text : "it is damaged";
}

static int fail_archive(struct archive *reader, Error *err) {
    return fail(err, EINVAL, "cannot read it as a tar archive: %s", decompressor_error(reader));
}

static const char *member_name(Arena *arena, const char *folder, const char *name) {
    return path_normalize(arena, path_join(arena, folder, name));
}

static int copy_member(Local *local, struct archive *reader, Extent *extent, Error *err) {
    if (local->copy < 0 && (local->copy = blobs_scratch_file(local->pull->blobs, err)) < 0)
        return -1;
    *extent = (Extent){local->copy, (uint64_t)lseek(local->copy, 0, SEEK_CUR), 0};
    char chunk[CHUNK];
    for (ssize_t size; (size = archive_read_data(reader, chunk, sizeof chunk));) {
        if (size < 0)
            return fail_archive(reader, err);
        if (fd_write_all(local->copy, chunk, (size_t)size) < 0)
            return fail_errno(err, "cannot decompress it into the image store");
        extent->size += (size_t)size;
    }
    return 0;
}

static bool is_short(const char *name) {
    return name && strlen(name) <= MAX_MEMBER_NAME;
}

static int add_member(Local *local, struct archive *reader, struct archive_entry *entry,
                      bool in_place, Error *err) {
    Arena *arena = local->pull->arena;
    if (!is_short(archive_entry_pathname(entry)))
        return 0;
    const char *name = member_name(arena, "/", archive_entry_pathname(entry));
    Member *member = arena_alloc(arena, sizeof *member);
    // `docker save` writes a layer that an image has twice as a link.
    if (is_short(archive_entry_hardlink(entry)))
        member->link = member_name(arena, "/", archive_entry_hardlink(entry));
    else if (is_short(archive_entry_symlink(entry)))
        member->link = member_name(arena, path_parent(arena, name), archive_entry_symlink(entry));
    else if (archive_entry_filetype(entry) != AE_IFREG)
        return 0;
    else if (in_place && !archive_entry_sparse_count(entry))
        member->extent = (Extent){local->fd, (uint64_t)archive_filter_bytes(reader, 0),
                                  (uint64_t)archive_entry_size(entry)};
    else if (copy_member(local, reader, &member->extent, err) < 0)
        return -1;
    string_map_put(arena, &local->members, name, strlen(name), member);
    return 0;
}

static int list_members(Local *local, Error *err) {
    struct stat status;
    if (fstat(local->fd, &status) < 0)
        return fail_errno(err, "cannot examine it");
    if (S_ISDIR(status.st_mode))
        return fail(err, EISDIR, "it is a folder; for an OCI layout, write oci:DIR");
    AUTO_DECOMPRESSOR struct archive *reader = decompressor_new();
    archive_read_support_format_tar(reader);
    if (archive_read_open_fd(reader, local->fd, CHUNK) != ARCHIVE_OK)
        return fail_archive(reader, err);
    bool in_place = S_ISREG(status.st_mode) && archive_filter_count(reader) == 1;
    for (size_t count = 0; count <= MAX_MEMBERS; count++) {
        struct archive_entry *entry;
        int result = archive_read_next_header(reader, &entry);
        if (result == ARCHIVE_EOF)
            return 0;
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return fail_archive(reader, err);
        if (add_member(local, reader, entry, in_place, err) < 0)
            return -1;
    }
    return fail(err, EFBIG, "the archive has more than %d members", MAX_MEMBERS);
}

static void local_close(Source *source) {
    Local *local = (Local *)source;
    fd_close(&local->fd);
    fd_close(&local->copy);
    fd_close(&local->last_opened);
}

static bool is_folder(const Local *local) {
    return local->pull->reference.source == IMAGE_OCI_FOLDER;
}

int local_open(Local *local, const Pull *pull, Error *err) {
    *local = (Local){.source.close = local_close, .pull = pull, .copy = -1, .last_opened = -1};
    const char *path = pull->reference.path;
    local->fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC | (is_folder(local) ? O_DIRECTORY : 0));
    if (local->fd < 0 && errno == ENOTDIR && is_folder(local))
        return fail(err, ENOTDIR, "%s is not a folder; for an archive, write oci-archive:FILE",
                    path);
    if (local->fd < 0)
        return fail_errno(err, "cannot open %s", path);
    return is_folder(local) ? 0 : list_members(local, err);
}

static int find_file(Local *local, const char *name, Extent *extent, Error *err) {
    struct stat status;
    fd_close(&local->last_opened);
    local->last_opened = openat(local->fd, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (local->last_opened < 0 || fstat(local->last_opened, &status) < 0)
        return fail_errno(err, "cannot open %s", name);
    if (!S_ISREG(status.st_mode))
        return fail(err, EINVAL, "%s is not a regular file", name);
    *extent = (Extent){local->last_opened, 0, (uint64_t)status.st_size};
    return 0;
}

int local_find(Local *local, const char *name, Extent *extent, Error *err) {
    if (is_folder(local))
        return find_file(local, name, extent, err);
    const char *key = member_name(local->pull->arena, "/", name);
    for (int links = 0; links <= MAX_LINKS; links++) {
        const Member *member = string_map_get(&local->members, key, strlen(key));
        if (!member)
            break;
        if (!(key = member->link)) {
            *extent = member->extent;
            return 0;
        }
    }
    return fail(err, ENOENT, "the archive has no %.200s", name);
}

ssize_t extent_read(Extent *extent, void *data, size_t size) {
    ssize_t got =
        pread(extent->fd, data, size < extent->size ? size : extent->size, (off_t)extent->offset);
    if (got > 0) {
        extent->offset += (size_t)got;
        extent->size -= (size_t)got;
    }
    return got;
}

int local_read(Local *local, const char *name, Buffer *text, Error *err) {
    Extent extent;
    if (local_find(local, name, &extent, err) < 0)
        return -1;
    if (extent.size > MANIFEST_MAX_SIZE)
        return fail(err, EFBIG, "%.200s is larger than %d MiB", name, MANIFEST_MAX_SIZE >> 20);
    for (ssize_t size; (size = extent_read(&extent, buffer_reserve(text, CHUNK), CHUNK));) {
        if (size < 0)
            return fail_errno(err, "cannot read %.200s", name);
        buffer_set_length(text, text->length + (size_t)size);
    }
    return 0;
}

int local_store(Local *local, const char *name, const Blob *blob, Error *err) {
    AUTO_BLOB_WRITER BlobWriter writer = {0};
    int state = blob_writer_open(&writer, local->pull->blobs, blob, true, err);
    if (state != BLOB_OPENED)
        return state;
    Extent extent;
    if (blob_writer_restart(&writer, err) < 0 || local_find(local, name, &extent, err) < 0)
        return -1;
    char chunk[CHUNK];
    for (ssize_t size; (size = extent_read(&extent, chunk, sizeof chunk));) {
        if (size < 0)
            return fail_errno(err, "cannot read %.200s", name);
        if (blob_writer_add(&writer, chunk, (size_t)size, err) < 0)
            return -1;
    }
    return blob_writer_commit(&writer, err);
}
