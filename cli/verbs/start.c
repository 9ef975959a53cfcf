// `stockade start`: creates a named jail if needed and starts it. With --foreground, this process
// becomes the jail's supervisor.
#include "cli/image_options.h"
#include "cli/jail_options.h"
#include "cli/jail_view.h"
#include "cli/name_options.h"
#include "cli/print.h"
#include "cli/verbs.h"
#include "jail/store/set_aside.h"
#include "jail/supervisor/notify.h"
#include "jail/supervisor/supervisor.h"

#include <errno.h>
#include <limits.h>

static const OptionGroup start_options = {
    NULL,
    (const Option[]){
        {"foreground", 0, "",
         "be the jail's supervisor, as under systemd; it ends with its COMMAND", ""},
        {"replace", 0, "", "drop an existing jail's whole config for this one, restarting it", ""},
        {"owner", 0, "PID", "keep the jail awake until that process exits, then stop it", ""},
        {.name = ""},
    }};

// The config that --replace is about to drop, or NULL.
static const Config *config_to_replace(const Store *store, const OpenOptions *open_options) {
    Record record;
    return open_options->replace && record_read(store, &record, &(Error){0}) == 0 ? record.config
                                                                                  : NULL;
}

static Strings warn_of_set_aside(const Store *store, const Config *replaced) {
    Strings warnings = {0};
    if (replaced)
        set_aside_describe(store, replaced, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        print_message(arena_printf(store->arena, "warning: %s", warnings.items[i]));
    return warnings;
}

static int report(const Store *store, const Strings *set_aside, Error *err) {
    JailView view;
    if (jail_view_load(store, &view, err) < 0)
        return -1;
    json_t *object = jail_view_json(&view);
    if (set_aside->count)
        json_object_set_new(object, "set_aside", json_texts(set_aside->items, set_aside->count));
    return print_json(object, err);
}

// Becomes the jail's supervisor, unless it runs. Returns the exit status.
static int serve(const Store *store, const OpenOptions *open_options, Error *err) {
    int lock = -1;
    const Config *replaced = config_to_replace(store, open_options);
    AUTO_HOLDS ImageHolds holds = {0};
    // A first pull may take longer than systemd gives a unit to start. This is a day.
    if (open_options->config->message->image)
        notify_service_manager("EXTEND_TIMEOUT_USEC=86400000000");
    if (image_prepare_named(store, open_options, &holds, err) < 0 ||
        named_claim(store, open_options, &lock, err) < 0)
        return -1;
    image_holds_release(&holds); // the record keeps the image now
    warn_of_set_aside(store, replaced);
    return lock < 0 ? 0 : supervisor_run(store, lock, -1, false, err);
}

static int load_open_options(const Arguments *arguments, const Store *store,
                             OpenOptions *open_options, Error *err) {
    if (name_options_load(arguments, store, open_options, err) < 0)
        return -1;
    open_options->replace = option_value(arguments, "replace");
    if (open_options->replace && !open_options->exact)
        return fail(err, EINVAL,
                    "--replace drops the whole stored config, so it needs JAIL options; for an "
                    "empty config, give --set ''");
    open_options->exact |= arguments->command.count > 0;
    if (arguments->command.count && !arguments->command.items[0][0])
        return fail(err, EINVAL, "the command's name cannot be empty");
    if (arguments->command.count) {
        open_options->config->message->command = arguments->command.items;
        open_options->config->message->n_command = arguments->command.count;
    }
    return 0;
}

static int start(const Arguments *arguments, Error *err) {
    Store store;
    OpenOptions open_options;
    long long owner = 0;
    bool json = option_value(arguments, "json");
    if (option_number(arguments, "owner", 1, INT_MAX, &owner, err) < 0 ||
        name_options_store(arguments, &store, err) < 0 ||
        load_open_options(arguments, &store, &open_options, err) < 0)
        return -1;
    bool foreground = option_value(arguments, "foreground");
    if (foreground && (json || owner))
        return fail(err, EINVAL, "--foreground does not go with --json or --owner");
    if (foreground)
        return serve(&store, &open_options, err);
    AUTO_HOLDS ImageHolds holds = {0};
    if (image_prepare_named(&store, &open_options, &holds, err) < 0)
        return -1;
    const Config *replaced = config_to_replace(&store, &open_options);
    int exit_code = EXIT_SETUP_FAILED;
    if (named_start(&store, &open_options, (pid_t)owner, &exit_code, err) < 0) {
        print_failure(err, json);
        return exit_code;
    }
    Strings set_aside = warn_of_set_aside(&store, replaced);
    if (json)
        return report(&store, &set_aside, err);
    image_warn_if_faked(open_options.config);
    return 0;
}

const Verb start_verb = {
    .name = "start",
    .usage = "NAME [JAIL] [--foreground] [-- COMMAND...]",
    .summary = "start a long-lived jail",
    .details =
        "Creates the jail NAME if it does not exist, and starts it unless it is running. COMMAND\n"
        "becomes the config's command: a managed process that starts whenever the jail does.\n"
        "Without JAIL options an existing jail keeps its config; with different ones it is an "
        "error.\n\n"
        "Exits with 126 or 127 if COMMAND cannot be executed or is not found, and with 125 on any\n"
        "other failure. Except under --foreground, a new jail is then removed, and a replaced\n"
        "config is put back.",
    .groups = {&jail_options, &start_options, &json_options},
    .least_operands = 1,
    .most_operands = 1,
    .takes_command = true,
    .launches = true,
    .run = start,
};
