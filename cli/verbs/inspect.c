// `stockade inspect`: shows a named jail's state, usage and config, without waking it.
#include "cli/jail_view.h"
#include "cli/name_options.h"
#include "cli/print.h"
#include "cli/verbs.h"

static int inspect(const Arguments *arguments, Error *err) {
    Store store;
    JailView view;
    if (name_options_store(arguments, &store, err) < 0 || jail_view_measure(&store, &view, err) < 0)
        return -1;
    if (option_value(arguments, "json"))
        return print_json(jail_view_json(&view), err);
    AUTO_BUFFER Buffer text = {0};
    jail_view_describe(&text, &view);
    return print_text(&text, err);
}

const Verb inspect_verb = {
    .name = "inspect",
    .usage = "NAME [--json]",
    .summary = "show a jail's state, processes, limits and config",
    .details =
        "Shows the jail's state, last use and usage, its managed processes and published ports, "
        "what\n"
        "holds each limit, where its files are, and its config without the values of variables.\n"
        "It does not wake the jail.",
    .groups = {&name_options, &json_options},
    .least_operands = 1,
    .most_operands = 1,
    .run = inspect,
};
