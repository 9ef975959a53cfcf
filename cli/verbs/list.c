#include "cli/jail_view.h"
#include "cli/print.h"
#include "cli/verbs.h"

#include <errno.h>
#include <string.h>

static const OptionGroup list_options = {
    NULL, (const Option[]){
              {"names", 0, "", "print only the names, one a line, as other verbs take them", ""},
              {.name = ""},
          }};

static int compare_stores(const void *left, const void *right) {
    return strcmp(((const Store *)left)->name, ((const Store *)right)->name);
}

// One jail that cannot be read must not hide the others.
static void add_jail(Store store, json_t *jails, Buffer *text) {
    AUTO_ARENA Arena arena = {0};
    store.arena = &arena;
    JailView view;
    Error err;
    if (jail_view_load(&store, &view, &err) == 0) {
        json_array_append_new(jails, jail_view_json(&view));
        buffer_printf(text, "%-24s %-8s ", view.record.name, view.status ? "running" : "stopped");
        jail_view_add_commands(text, &view);
        while (text->data[text->length - 1] == ' ')
            buffer_set_length(text, text->length - 1);
        buffer_add_byte(text, '\n');
    } else if (err.code != ENOENT) {
        json_array_append_new(jails, json_pack("{so ss so}", "name", json_text(store.name), "state",
                                               "unknown", "error", json_text(err.text)));
        add_line(text, arena_printf(&arena, "%-24s unknown  ", store.name), err.text);
    }
}

// Asks no supervisor, so that a shell's completion never waits for one.
static int print_names(const Store *stores, size_t count, Error *err) {
    AUTO_BUFFER Buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        Record record;
        Error unread;
        bool readable = record_read(&stores[i], &record, &unread) == 0;
        if (readable || unread.code != ENOENT)
            add_line(&text, "",
                     template_quote(stores[i].arena, readable ? record.name : stores[i].name));
    }
    return print_text(&text, err);
}

static int list(const Arguments *arguments, Error *err) {
    Store *stores = NULL;
    size_t count = 0;
    if (option_value(arguments, "names") && option_value(arguments, "json"))
        return fail(err, EINVAL, "--names does not go with --json");
    if (store_list(arguments->arena, &stores, &count, err) < 0)
        return -1;
    if (count)
        qsort(stores, count, sizeof *stores, compare_stores);
    if (option_value(arguments, "names"))
        return print_names(stores, count, err);
    AUTO_BUFFER Buffer text = {0};
    json_t *jails = json_array();
    buffer_printf(&text, "%-24s %-8s %s\n", "NAME", "STATE", "PROCESSES");
    for (size_t i = 0; i < count; i++)
        add_jail(stores[i], jails, &text);
    if (option_value(arguments, "json"))
        return print_json(json_pack("{so sn}", "jails", jails, "error"), err);
    json_decref(jails);
    return print_text(&text, err);
}

const Verb list_verb = {
    .name = "list",
    .usage = "[--names] [--json]",
    .summary = "list the named jails",
    .details = "Lists each named jail with its state and its running managed processes.",
    .groups = {&list_options, &json_options},
    .run = list,
};
