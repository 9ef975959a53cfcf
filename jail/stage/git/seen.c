#include "jail/stage/git/seen.h"

#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/stage/checksum.h"
#include "jail/stage/compare.h"

#include <errno.h>
#include <fcntl.h>
#include <sha2.h>
#include <string.h>
#include <unistd.h>

#define RECORDS "repositories"

enum { SEEN_FORMAT_VERSION = 1 };

static const char *record_path(Arena *arena, const char *repository) {
    char hash[SHA256_DIGEST_STRING_LENGTH];
    return arena_printf(arena, RECORDS "/%.32s",
                        SHA256Data((const uint8_t *)repository, strlen(repository), hash));
}

bool seen_exists(const Layer *layer, const Repository *repository) {
    return faccessat(layer->folder, record_path(layer->arena, repository->path), F_OK, 0) == 0;
}

void seen_forget(const Layer *layer, const Repository *repository) {
    unlinkat(layer->folder, record_path(layer->arena, repository->path), 0);
}

static Stockade__Seen *load(const Layer *layer, const char *path) {
    AUTO_BUFFER Buffer packed = {0};
    if (git_read_file(layer->folder, record_path(layer->arena, path), &packed, NULL) <= 0)
        return NULL;
    Stockade__Seen *seen = checksum_unpack(layer->arena, &stockade__seen__descriptor, packed.data,
                                           packed.length, NULL);
    return seen && seen->format_version == SEEN_FORMAT_VERSION && same_text(seen->path, path)
               ? seen
               : NULL;
}

// If the write fails, the old record is deleted, because it no longer says what the jail saw.
static void save(const Layer *layer, const Stockade__Seen *seen) {
    AUTO_BUFFER Buffer packed = {0};
    AUTO_BUFFER Buffer stored = {0};
    const char *path = record_path(layer->arena, seen->path);
    checksum_pack(&packed, &seen->base);
    if (git_read_file(layer->folder, path, &stored, NULL) > 0 && stored.length == packed.length &&
        memcmp(stored.data, packed.data, packed.length) == 0)
        return;
    mkdirat(layer->folder, RECORDS, 0700);
    if (file_replace(layer->folder, path, &packed) < 0)
        unlinkat(layer->folder, path, 0);
}

static Stockade__Seen *seen_new(Arena *arena, const char *path) {
    Stockade__Seen *seen = arena_alloc(arena, sizeof *seen);
    stockade__seen__init(seen);
    PROTO_SET(seen, format_version, SEEN_FORMAT_VERSION);
    seen->path = (char *)path;
    return seen;
}

static Stockade__SeenRef *add_ref(Arena *arena, Stockade__Seen *seen, const char *name) {
    Stockade__SeenRef *ref = arena_alloc(arena, sizeof *ref);
    stockade__seen_ref__init(ref);
    ref->name = (char *)name;
    ARENA_PUSH(arena, seen->refs, seen->n_refs, ref);
    return ref;
}

static int compare_with_ref(const void *name, const void *ref) {
    return path_compare(name, (*(Stockade__SeenRef *const *)ref)->name);
}

const Stockade__SeenRef *seen_ref(const Stockade__Seen *seen, const char *name) {
    Stockade__SeenRef **found =
        seen->n_refs
            ? bsearch(name, seen->refs, seen->n_refs, sizeof(Stockade__SeenRef *), compare_with_ref)
            : NULL;
    return found ? *found : NULL;
}

static Stockade__SeenFile *find_file(const Stockade__Seen *seen, const char *path) {
    for (size_t i = 0; i < seen->n_files; i++)
        if (same_text(seen->files[i]->path, path))
            return seen->files[i];
    return NULL;
}

bool seen_file(const Stockade__Seen *seen, const char *path, Buffer *contents) {
    const Stockade__SeenFile *file = find_file(seen, path);
    buffer_set_length(contents, 0);
    if (file)
        buffer_add(contents, file->contents.data, file->contents.len);
    return file;
}

void seen_set_file(Arena *arena, Stockade__Seen *seen, const char *path, const Buffer *contents) {
    Stockade__SeenFile *file = find_file(seen, path);
    if (!file) {
        Stockade__SeenFile **files = arena_alloc(arena, (seen->n_files + 1) * sizeof(void *));
        for (size_t i = 0; i < seen->n_files; i++)
            files[i] = seen->files[i];
        file = files[seen->n_files++] = arena_alloc(arena, sizeof *file);
        seen->files = files;
        stockade__seen_file__init(file);
        file->path = (char *)path;
    }
    file->has_contents = true;
    file->contents.data = (uint8_t *)arena_strndup(arena, contents->data, contents->length);
    file->contents.len = contents->length;
}

static bool is_covered(const Layer *layer, const Stockade__Seen *seen, const char *inner) {
    AUTO_ARENA Arena arena = {0};
    return layer_covers(layer, path_join(&arena, seen->path, inner));
}

// The files besides refs whose contents are recorded. The indexes of linked worktrees are included
// only if the git folder is itself the mount, since a jail cannot use them otherwise.
static Strings recorded_files(Arena *arena, const char *path, const Refs *host) {
    Strings files = {0};
    strings_add(arena, &files, GIT_STASH_LOG);
    for (size_t i = 0; i < host->checkouts.count && (i == 0 || !path[0]); i++)
        strings_add(arena, &files, path_join(arena, host->checkouts.items[i], "index"));
    return files;
}

// Whether the host's file is unchanged since before the jail could first have read it.
static bool is_certain(const Layer *layer, const Repository *repository, int host,
                       const char *inner) {
    AUTO_ARENA Arena arena = {0};
    const Change *change = repository_file(&arena, repository, inner);
    AUTO_CLOSE int staged = stage_open(layer->upper, repository->path, O_PATH);
    AUTO_CLOSE int parent = stage_open_parent(host, inner);
    Node file, first_write;
    if (parent < 0 || node_read(parent, path_name(inner), false, &file) < 0 ||
        node_read(staged, "", true, &first_write) < 0)
        return false;
    if (change)
        return !change_host_changed(change) && change->host.ctime == file.ctime;
    return file.ctime <= layer->bases->booted_at && file.ctime <= first_write.btime &&
           first_write.btime > layer->bases->copied_at;
}

static Stockade__Seen *record_late(const Layer *layer, const Repository *repository, Error *err) {
    Arena *arena = layer->arena;
    Stockade__Seen *seen = seen_new(arena, repository->path);
    if (repository->kind == REPOSITORY_NEW)
        return seen;
    AUTO_CLOSE int host = stage_open(layer->host, repository->path, O_PATH | O_DIRECTORY);
    Refs refs;
    if (refs_read(arena, host, &refs, err) < 0)
        return NULL;
    bool packed_is_certain = is_certain(layer, repository, host, "packed-refs");
    for (size_t i = 0; i < refs.all.count; i++) {
        Stockade__SeenRef *ref = add_ref(arena, seen, refs.all.rows[i].name);
        ref->value = (char *)refs.all.rows[i].value;
        ref->loose = (char *)table_get(&refs.loose, ref->name);
        ref->packed = (char *)table_get(&refs.packed, ref->name);
        bool certain =
            ref->loose ? is_certain(layer, repository, host, ref->name) : packed_is_certain;
        PROTO_SET(ref, uncertain, !certain);
    }
    Strings files = recorded_files(arena, repository->path, &refs);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_BUFFER Buffer contents = {0};
        if (git_read_file(host, files.items[i], &contents, NULL) > 0 &&
            is_certain(layer, repository, host, files.items[i]))
            seen_set_file(arena, seen, files.items[i], &contents);
    }
    save(layer, seen);
    return seen;
}

// A ref's value according to the jail's own changes. The host's later changes are ignored, even
// though the jail may see them.
static const char *jails_value(const Layer *layer, const JailRefs *jail, const char *name,
                               const Stockade__SeenRef *ref) {
    const char *loose = table_get(&jail->layer.loose, name);
    if (loose)
        return loose;
    const char *packed = table_get(&jail->layer.packed, name);
    // If the host has packed a ref meanwhile, the jail's own packing leaves no whiteout for it.
    bool is_repacked = packed && ref && !same_text(packed, ref->packed);
    if (ref && ref->loose && !is_repacked && !is_covered(layer, jail->seen, name))
        return ref->loose;
    if (jail->covers_packed)
        return packed;
    return ref ? ref->packed : NULL;
}

static int read_jails_refs(const Layer *layer, Stockade__Seen *seen, JailRefs *jail, Error *err) {
    *jail = (JailRefs){.seen = seen, .covers_packed = is_covered(layer, seen, "packed-refs")};
    AUTO_CLOSE int staged = stage_open(layer->upper, seen->path, O_PATH | O_DIRECTORY);
    if (staged < 0 && errno != ENOENT && errno != ENOTDIR)
        return fail_errno(err, "cannot open it in the layer");
    if (refs_read(layer->arena, staged, &jail->layer, err) < 0)
        return fail_context(err, "in the jail");
    table_add_names(layer->arena, &jail->refs, &jail->layer.all);
    for (size_t i = 0; i < seen->n_refs; i++)
        table_add(layer->arena, &jail->refs, seen->refs[i]->name, NULL);
    table_sort(&jail->refs);
    for (size_t i = 0; i < jail->refs.count; i++) {
        Row *row = &jail->refs.rows[i];
        row->value = jails_value(layer, jail, row->name, seen_ref(seen, row->name));
    }
    return 0;
}

int seen_read(const Layer *layer, const Repository *repository, JailRefs *jail, Error *err) {
    Stockade__Seen *seen =
        repository->kind == REPOSITORY_NEW ? NULL : load(layer, repository->path);
    if (!seen && !(seen = record_late(layer, repository, err)))
        return -1;
    return read_jails_refs(layer, seen, jail, err);
}

static Stockade__Seen *with_files_of(Arena *arena, const Stockade__Seen *old) {
    Stockade__Seen *seen = seen_new(arena, old->path);
    seen->files = old->files;
    seen->n_files = old->n_files;
    return seen;
}

void seen_advance(const Layer *layer, const JailRefs *jail) {
    Stockade__Seen *seen = with_files_of(layer->arena, jail->seen);
    for (size_t i = 0; i < jail->refs.count; i++) {
        const Row *row = &jail->refs.rows[i];
        const Stockade__SeenRef *old = seen_ref(jail->seen, row->name);
        Stockade__SeenRef *ref = add_ref(layer->arena, seen, row->name);
        if (old)
            *ref = *old;
        if (old && same_text(old->value, row->value))
            continue;
        ref->value = (char *)row->value;
        ref->loose = NULL; // the layer covers it, or the jail could not have changed it
        ref->uncertain = false;
    }
    save(layer, seen);
}

// Records the jail's present view of each ref and file that it has not changed since `old`. With
// `old` NULL, records everything.
static int refresh(const Layer *layer, const char *path, Stockade__Seen *old, Error *err) {
    Arena *arena = layer->arena;
    AUTO_CLOSE int host = stage_open(layer->host, path, O_PATH | O_DIRECTORY);
    AUTO_CLOSE int staged = stage_open(layer->upper, path, O_PATH | O_DIRECTORY);
    Refs hosts;
    JailRefs jail;
    if (refs_read(arena, host, &hosts, err) < 0 ||
        read_jails_refs(layer, old ? old : seen_new(arena, path), &jail, err) < 0)
        return -1;
    Stockade__Seen *seen = with_files_of(arena, jail.seen);
    Table names = {0};
    table_add_names(arena, &names, &hosts.all);
    table_add_names(arena, &names, &jail.refs);
    table_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.rows[i].name;
        const Stockade__SeenRef *before = seen_ref(jail.seen, name);
        bool changed =
            old && !same_text(table_get(&jail.refs, name), before ? before->value : NULL);
        Stockade__SeenRef *ref = add_ref(arena, seen, name);
        if (changed && before)
            *ref = *before;
        if (changed)
            continue;
        ref->loose = is_covered(layer, seen, name) ? NULL : (char *)table_get(&hosts.loose, name);
        ref->packed = (char *)table_get(
            ref->loose && jail.covers_packed ? &jail.layer.packed : &hosts.packed, name);
        ref->value = (char *)jails_value(layer, &jail, name, ref);
        seen->n_refs -= !ref->value && !ref->packed;
    }
    Strings files = recorded_files(arena, path, &hosts);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_BUFFER Buffer contents = {0};
        bool covered = is_covered(layer, seen, files.items[i]);
        if (covered && old)
            continue;
        if (git_read_file(covered ? staged : host, files.items[i], &contents, NULL) < 0)
            return fail_errno(err, "cannot read %s", files.items[i]);
        seen_set_file(arena, seen, files.items[i], &contents);
    }
    save(layer, seen);
    return 0;
}

void seen_restart(const Layer *layer, const Repository *repository) {
    Error ignored;
    if (refresh(layer, repository->path, NULL, &ignored) < 0)
        seen_forget(layer, repository);
}

static void forget_others(const Layer *layer, Table *kept) {
    table_sort(kept);
    AUTO_CLOSEDIR DIR *listing = dir_open(layer->folder, RECORDS);
    for (const struct dirent *entry; listing && (entry = dir_next(listing));)
        if (!table_get(kept, path_join(layer->arena, RECORDS, entry->d_name)))
            unlinkat(dirfd(listing), entry->d_name, 0);
}

void seen_boot(const Layer *layer, const Repositories *in_layer) {
    Arena *arena = layer->arena;
    Table kept = {0};
    Error ignored; // on failure, the old record stays, or one is made when the jail writes
    const char *own = git_is_repository(layer->host) ? "" : ".git";
    for (size_t i = 0; i < in_layer->count; i++) {
        const char *path = in_layer->items[i]->path;
        Stockade__Seen *old = load(layer, path);
        if (old)
            (void)refresh(layer, path, old, &ignored);
        table_add(arena, &kept, record_path(arena, path), "");
        own = same_text(own, path) ? NULL : own;
    }
    AUTO_CLOSE int host = own ? stage_open(layer->host, own, O_PATH | O_DIRECTORY) : -1;
    if (own && git_is_repository(host) && refresh(layer, own, NULL, &ignored) == 0)
        table_add(arena, &kept, record_path(arena, own), "");
    forget_others(layer, &kept);
}
