#include "cli/name_options.h"

#include "cli/jail_options.h"
#include "cli/print.h"
#include "cli/self.h"

#include "jail/base/path.h"
#include "jail/client/stop.h"
#include "jail/config/units.h"
#include "jail/wire/control.h"

#include <string.h>

const OptionGroup name_options = {
    NULL, (const Option[]){
              {"var", 0, "KEY=VALUE", "the value of {KEY} in NAME; repeatable", ""},
              {.name = ""},
          }};

const OptionGroup stop_options = {
    NULL, (const Option[]){
              {"grace", 0, "DURATION", "the time between SIGTERM and SIGKILL (default 5s)", ""},
              {.name = ""},
          }};

int name_options_locate(const Arguments *arguments, const char *written, Store *store, Error *err) {
    Variables variables;
    char *name = NULL;
    if (jail_options_variables(arguments, &variables, err) < 0)
        return -1;
    if (template_fill_name(arguments->arena, written, &variables, &name, err) < 0)
        return fail_context(err, "in the name %s", written);
    return store_locate(arguments->arena, NULL, name, store, err);
}

int name_options_store(const Arguments *arguments, Store *store, Error *err) {
    return name_options_locate(arguments, arguments->operands.items[0], store, err);
}

int name_options_load(const Arguments *arguments, const Store *store, OpenOptions *open_options,
                      Error *err) {
    *open_options = self_open_options();
    open_options->exact = jail_options_first(arguments);
    return jail_options_load(arguments, path_name(store->folder), &open_options->config, err);
}

// Every name is checked before any jail is touched. One that is given twice counts once.
static int locate_all(const Arguments *arguments, Store **stores, size_t *count, Error *err) {
    StringMap seen = {0};
    for (size_t i = 0; i < arguments->operands.count; i++) {
        Store store;
        if (name_options_locate(arguments, arguments->operands.items[i], &store, err) < 0)
            return -1;
        if (string_map_get(&seen, store.name, strlen(store.name)))
            continue;
        string_map_put(arguments->arena, &seen, store.name, strlen(store.name), (char *)store.name);
        ARENA_PUSH(arguments->arena, *stores, *count, store);
    }
    return 0;
}

// Stops every jail, even if an earlier one fails. Returns the exit status.
static int stop_several(const Store *stores, size_t count, StopFunction *stop, uint64_t grace_ms,
                        bool json, Error *err) {
    json_t *jails = json_array();
    Error first = {0};
    named_stop_together(stores, count, grace_ms);
    for (size_t i = 0; i < count; i++) {
        Error failure;
        bool failed = stop(&stores[i], grace_ms, &failure) < 0;
        if (failed)
            print_message(failure.text);
        if (failed && !first.text[0])
            first = failure;
        json_t *entry = json_pack("{so so}", "name", json_text(stores[i].name), "error",
                                  json_text(failed ? failure.text : NULL));
        json_array_append_new(jails, failed ? json_with_error_code(entry, failure.kind) : entry);
    }
    json_t *report =
        json_pack("{so so}", "jails", jails, "error", json_text(first.text[0] ? first.text : NULL));
    if (!json)
        json_decref(report);
    else if (print_json(json_with_error_code(report, first.kind), err) < 0)
        return -1;
    return first.text[0] ? EXIT_SETUP_FAILED : 0;
}

int stop_options_grace(const Arguments *arguments, uint64_t *grace_ms, Error *err) {
    const char *grace = option_value(arguments, "grace");
    *grace_ms = STOP_GRACE_MS;
    return grace && units_parse_timeout(grace, grace_ms, err) < 0 ? fail_context(err, "--grace")
                                                                  : 0;
}

int stop_options_run(const Arguments *arguments, StopFunction *stop, Error *err) {
    Store *stores = NULL;
    size_t count = 0;
    uint64_t grace_ms = 0;
    bool json = option_value(arguments, "json");
    if (stop_options_grace(arguments, &grace_ms, err) < 0 ||
        locate_all(arguments, &stores, &count, err) < 0)
        return -1;
    if (arguments->operands.count > 1 || !count)
        return stop_several(stores, count, stop, grace_ms, json, err);
    if (stop(stores, grace_ms, err) < 0)
        return -1;
    return json ? print_json(json_pack("{so sn}", "name", json_text(stores->name), "error"), err)
                : 0;
}
