#include "cli/name_options.h"

#include "cli/jail_options.h"
#include "cli/print.h"
#include "cli/self.h"

#include "jail/base/path.h"
#include "jail/config/units.h"
#include "jail/wire/control.h"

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

int name_options_store(const Arguments *arguments, Store *store, Error *err) {
    Variables variables;
    char *name = NULL;
    if (jail_options_variables(arguments, &variables, err) < 0)
        return -1;
    if (template_fill_name(arguments->arena, arguments->operands.items[0], &variables, &name, err) <
        0)
        return fail_context(err, "in the name %s", arguments->operands.items[0]);
    return store_locate(arguments->arena, NULL, name, store, err);
}

int name_options_load(const Arguments *arguments, const Store *store, OpenOptions *open_options,
                      Error *err) {
    *open_options = self_open_options();
    open_options->exact = jail_options_first(arguments);
    return jail_options_load(arguments, path_name(store->folder), &open_options->config, err);
}

int stop_options_run(const Arguments *arguments, int (*stop)(const Store *, uint64_t, Error *),
                     Error *err) {
    Store store;
    uint64_t grace_ms = STOP_GRACE_MS;
    const char *grace = option_value(arguments, "grace");
    if (grace && units_parse_timeout(grace, &grace_ms, err) < 0)
        return fail_context(err, "--grace");
    if (name_options_store(arguments, &store, err) < 0 || stop(&store, grace_ms, err) < 0)
        return -1;
    if (!option_value(arguments, "json"))
        return 0;
    return print_json(json_pack("{so sn}", "name", json_text(store.name), "error"), err);
}
