// `stockade fork`: makes a new named jail from another's config and files.
#include "cli/labels.h"
#include "cli/name_options.h"
#include "cli/snapshot_view.h"
#include "cli/verbs.h"

#include <string.h>

static const OptionGroup fork_options = {
    NULL, (const Option[]){
              {"from", 0, "TAG", "copy this snapshot, and not the present files", ""},
              {"label", 0, "KEY=VALUE", "add a label, or change one; repeatable", ""},
              {"ephemeral", 0, "", "remove NEW when it stops", ""},
              {"replace", 0, "", "delete a jail named NEW, with its files and snapshots", ""},
              {.name = ""},
          }};

static int read_labels(const Arguments *arguments, ForkOptions *options, Error *err) {
    Config *config = config_new(arguments->arena);
    for (size_t i = 0; i < arguments->given_count; i++) {
        AUTO_BUFFER Buffer text = {0};
        const Given *given = &arguments->given[i];
        if (strcmp(given->option->name, "label") != 0)
            continue;
        if (sugar_label(arguments->arena, given->value, &text, err) < 0)
            return fail_context(err, "--label");
        if (config_add_text(config, "--label", arena_strdup(arguments->arena, text.data), true,
                            err) < 0)
            return -1;
    }
    if (config_validate(config, err) < 0)
        return -1;
    options->labels = config->message->label;
    options->label_count = config->message->n_label;
    return 0;
}

static int fork_jail(const Arguments *arguments, Error *err) {
    Store store, new_store;
    Copied copied;
    ForkOptions options = {option_value(arguments, "from"), option_value(arguments, "replace"),
                           .ephemeral = option_value(arguments, "ephemeral")};
    if (name_options_store(arguments, &store, err) < 0 ||
        name_options_locate(arguments, arguments->operands.items[1], &new_store, err) < 0 ||
        read_labels(arguments, &options, err) < 0 ||
        snapshot_fork(&store, &new_store, &options, &copied, err) < 0)
        return -1;
    return copied_report(arguments, &new_store, &copied, true, err);
}

const Verb fork_verb = {
    .name = "fork",
    .usage = "NAME NEW [--from TAG]",
    .summary = "make a new jail from another's files, or from a snapshot",
    .details =
        "Makes the jail NEW with NAME's config and a copy of the files that stockade keeps for "
        "it.\n"
        "The two share the host's folders that the config names. NEW is stopped until a call "
        "wakes\n"
        "it, and has no owner and no snapshots. Its published ports take free ones of the host.",
    .groups = {&name_options, &fork_options, &json_options},
    .least_operands = 2,
    .most_operands = 2,
    .run = fork_jail,
};
