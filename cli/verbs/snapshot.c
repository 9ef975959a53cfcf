// `stockade snapshot`: saves a named jail's files under a tag, or removes such a snapshot.
#include "cli/name_options.h"
#include "cli/print.h"
#include "cli/snapshot_view.h"
#include "cli/verbs.h"

#include <errno.h>

static const OptionGroup snapshot_options = {
    NULL, (const Option[]){
              {"replace", 0, "", "overwrite a snapshot that has this tag", ""},
              {"remove", 0, "", "delete the snapshot instead", ""},
              {.name = ""},
          }};

static int snapshot(const Arguments *arguments, Error *err) {
    Store store;
    Copied copied;
    const char *tag = arguments->operands.items[1];
    bool replace = option_value(arguments, "replace");
    if (name_options_store(arguments, &store, err) < 0)
        return -1;
    if (!option_value(arguments, "remove"))
        return snapshot_save(&store, tag, replace, &copied, err) < 0
                   ? -1
                   : copied_report(arguments, &store, &copied, false, err);
    if (replace)
        return fail(err, EINVAL, "--remove does not go with --replace");
    if (snapshot_remove(&store, tag, err) < 0)
        return -1;
    if (!option_value(arguments, "json"))
        return 0;
    return print_json(
        json_pack("{so so sn}", "name", json_text(store.name), "tag", json_text(tag), "error"),
        err);
}

const Verb snapshot_verb = {
    .name = "snapshot",
    .usage = "NAME TAG [--replace | --remove]",
    .summary = "save a jail's files under a tag",
    .details = "Saves the files that stockade keeps for the jail: its own workspace, outputs and "
               "home, and\n"
               "its changes to an image or a staged folder. It saves no folder of the host's, no "
               "/tmp and\n"
               "no process. A running jail is paused for the copy. `stockade inspect` lists the "
               "snapshots.",
    .groups = {&name_options, &snapshot_options, &json_options},
    .least_operands = 2,
    .most_operands = 2,
    .run = snapshot,
};
