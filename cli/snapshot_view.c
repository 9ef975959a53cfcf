// What is printed of snapshots.
#include "cli/snapshot_view.h"

#include "cli/jail_view.h"
#include "cli/print.h"

#include <inttypes.h>

static json_t *info_json(Arena *arena, const SnapshotInfo *info) {
    if (info->error)
        return json_pack("{so sn sn sn so}", "tag", json_text(info->tag), "created_at", "files",
                         "bytes", "error", json_text(info->error));
    return json_pack("{so so sI sI sn}", "tag", json_text(info->tag), "created_at",
                     json_text(time_text(arena, info->created_at)), "files",
                     (json_int_t)info->files, "bytes", (json_int_t)info->bytes, "error");
}

json_t *snapshots_json(const Store *store) {
    SnapshotInfo *items = NULL;
    size_t count = 0;
    if (snapshots_list(store, &items, &count, &(Error){0}) < 0)
        return json_null();
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, info_json(store->arena, &items[i]));
    return list;
}

void snapshots_describe(Buffer *out, const Store *store) {
    Arena *arena = store->arena;
    SnapshotInfo *items = NULL;
    size_t count = 0;
    Error err;
    if (snapshots_list(store, &items, &count, &err) < 0)
        add_line(out, "warning   ", err.text);
    for (size_t i = 0; i < count; i++) {
        const SnapshotInfo *info = &items[i];
        add_line(out, "snapshot  ",
                 info->error ? arena_printf(arena, "%s: %s", info->tag, info->error)
                             : arena_printf(arena, "%s, from %s, %" PRIu64 " files, %s", info->tag,
                                            time_text(arena, info->created_at), info->files,
                                            rounded_size(arena, (int64_t)info->bytes)));
    }
}

int copied_report(const Arguments *arguments, const Store *store, const Copied *copied,
                  bool is_fork, Error *err) {
    Arena *arena = store->arena;
    Strings warnings = {0};
    for (size_t i = 0; i < copied->config->mount_count; i++) {
        const ConfigMount *mount = &copied->config->mounts[i];
        if (mount->src && !mount->stored && mount->access == STOCKADE__ACCESS__READ_WRITE)
            strings_add(arena, &warnings,
                        arena_printf(arena, "%s is not covered, because it is the host's %s%s",
                                     mount->dst, mount->src,
                                     is_fork ? "; both jails now write that folder" : ""));
    }
    for (size_t i = 0; i < copied->warnings.count; i++)
        strings_add(arena, &warnings, copied->warnings.items[i]);
    if (!option_value(arguments, "json")) {
        for (size_t i = 0; i < warnings.count; i++)
            print_message(warnings.items[i]);
        return 0;
    }
    json_t *report = json_pack("{so so}", "name", json_text(store->name), "warnings",
                               json_texts(warnings.items, warnings.count));
    json_object_update_new(report, info_json(arena, &copied->info));
    return print_json(report, err);
}
