// The stashes are the lines of one reflog, each "PREVIOUS-ID ID WHO WHEN<tab>TEXT". The host keeps
// its own, loses those that the jail dropped, and gains those that the jail made.
#include "jail/stage/git/merge.h"

#include "jail/base/path.h"

#include <string.h>

// Each stash's id and the rest of its line, oldest first.
static Table parse(const Merge *merge, const char *text) {
    Arena *arena = merge->layer->arena;
    size_t digits = merge->tool.sha256 ? 64 : 40;
    Table stashes = {0};
    for (char *rest = arena_strdup(arena, text), *line; (line = strtok_r(rest, "\n", &rest));) {
        if (strlen(line) <= 2 * digits + 2)
            continue;
        char *id = line + digits + 1;
        id[digits] = '\0';
        if (ref_is_id(id))
            table_add(arena, &stashes, id, id + digits + 1);
    }
    return stashes;
}

static Table parse_sorted(const Merge *merge, const char *text) {
    Table stashes = parse(merge, text);
    table_sort(&stashes);
    return stashes;
}

static void add_line(Buffer *out, const char **top, const Row *stash) {
    if (*top)
        buffer_add_text(out, *top);
    else
        buffer_printf(out, "%0*d", (int)strlen(stash->name), 0);
    buffer_printf(out, " %s %s\n", stash->name, stash->value);
    *top = stash->name;
}

static void note_change(Merge *merge, const char *what, const Row *stash) {
    const char *text = strchr(stash->value, '\t');
    merge->writes_stashes = true;
    strings_add(merge->layer->arena, &merge->remarks,
                arena_printf(merge->layer->arena, "%s stash %.12s %s", what, stash->name,
                             text ? text + 1 : ""));
}

int merge_stashes(Merge *merge, Error *err) {
    const Layer *layer = merge->layer;
    merge->has_stashes =
        layer_covers(layer, path_join(layer->arena, merge->repository->path, GIT_STASH_LOG));
    if (!merge->has_stashes)
        return 0;
    if (merge_read_file(merge, layer->upper, GIT_STASH_LOG, &merge->jails_stashes, err) < 0 ||
        merge_read_file(merge, layer->host, GIT_STASH_LOG, &merge->hosts_stashes, err) < 0)
        return -1;
    AUTO_BUFFER Buffer seen_text = {0};
    AUTO_BUFFER Buffer merged = {0};
    seen_file(merge->jail.seen, GIT_STASH_LOG, &seen_text);
    const char *jails = merge->jails_stashes.data, *hosts = merge->hosts_stashes.data, *top = NULL;
    Table seen = parse_sorted(merge, buffer_text(&seen_text)), in_jail = parse_sorted(merge, jails),
          on_host = parse_sorted(merge, hosts), list = parse(merge, hosts);
    for (size_t i = 0; i < list.count; i++) {
        if (table_get(&seen, list.rows[i].name) && !table_get(&in_jail, list.rows[i].name))
            note_change(merge, "dropped", &list.rows[i]);
        else
            add_line(&merged, &top, &list.rows[i]);
    }
    list = parse(merge, jails);
    for (size_t i = 0; i < list.count; i++) {
        if (table_get(&seen, list.rows[i].name) || table_get(&on_host, list.rows[i].name))
            continue;
        note_change(merge, "new", &list.rows[i]);
        add_line(&merged, &top, &list.rows[i]);
        strings_add(layer->arena, &merge->objects, top);
    }
    merge->merged_stashes = merge_copy(merge, &merged);
    if (merge->writes_stashes)
        ARENA_PUSH(layer->arena, merge->updates, merge->update_count,
                   (RefUpdate){.name = GIT_STASH,
                               .host = table_get(&merge->host.all, GIT_STASH),
                               .jail = top});
    return 0;
}
