#include "jail/store/image_uses.h"

#include "jail/base/fd.h"
#include "jail/store/parts.h"
#include "jail/store/snapshots.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

// `path` is the jail's own record, or that of its snapshot `tag`.
static void add_use(const Store *jail, const char *path, const char *tag, ImageUses *uses) {
    AUTO_ARENA Arena scratch = {0};
    Arena *arena = jail->arena;
    Record record;
    Error err;
    if (record_read_file(&(Store){&scratch, jail->name, jail->jails, jail->folder}, path, &record,
                         &err) < 0) {
        if (err.code != ENOENT && err.code != ENOTDIR && !uses->unreadable.code)
            uses->unreadable = err;
    } else if (record.config->message->image) {
        ARENA_PUSH(arena, uses->items, uses->count,
                   (ImageUse){arena_strdup(arena, record.config->image.digest),
                              arena_strdup(arena, record.name),
                              tag ? arena_strdup(arena, tag) : NULL});
    }
}

static int add_snapshots(const Store *jail, ImageUses *uses, Error *err) {
    const char *folder = store_path(jail, STORE_SNAPSHOTS);
    AUTO_CLOSEDIR DIR *listing = dir_open(AT_FDCWD, folder);
    for (const struct dirent *entry; listing && (entry = dir_next(listing));)
        if (entry->d_name[0] != '.')
            add_use(jail, arena_printf(jail->arena, "%s/%s/" RECORD_FILE, folder, entry->d_name),
                    entry->d_name, uses);
    if (errno && errno != ENOENT && errno != ENOTDIR)
        return fail_errno(err, "cannot list %s", folder);
    return 0;
}

static int compare_stores(const void *left, const void *right) {
    return strcmp(((const Store *)left)->name, ((const Store *)right)->name);
}

int image_uses_list(Arena *arena, ImageUses *uses, Error *err) {
    Store *jails = NULL;
    size_t count = 0;
    *uses = (ImageUses){0};
    if (store_list(arena, &jails, &count, err) < 0)
        return -1;
    if (count)
        qsort(jails, count, sizeof *jails, compare_stores);
    for (size_t i = 0; i < count; i++) {
        // A restore that was killed is finished later, and may bring another image.
        for (const char *const *file = parts_record_files; *file; file++)
            add_use(&jails[i], store_path(&jails[i], *file), NULL, uses);
        if (add_snapshots(&jails[i], uses, err) < 0)
            return -1;
    }
    return 0;
}

int image_uses_check(const ImageUses *uses, const char *digest, Error *err) {
    for (size_t i = 0; i < uses->count; i++) {
        const ImageUse *use = &uses->items[i];
        if (strcmp(use->digest, digest) != 0)
            continue;
        return use->snapshot ? fail(err, EBUSY, "the snapshot \"%s\" of the jail \"%s\" uses it",
                                    use->snapshot, use->jail)
                             : fail(err, EBUSY, "the jail \"%s\" uses it", use->jail);
    }
    if (uses->unreadable.code)
        return fail(err, EBADMSG, "a jail may use it, whose record cannot be read: %s",
                    uses->unreadable.text);
    return 0;
}

int image_check_unused(const char *digest, Error *err) {
    AUTO_ARENA Arena arena = {0};
    ImageUses uses;
    return image_uses_list(&arena, &uses, err) < 0 ? -1 : image_uses_check(&uses, digest, err);
}
