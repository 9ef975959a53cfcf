// `stockade restore`: gives a named jail the files of one of its snapshots.
#include "cli/name_options.h"
#include "cli/self.h"
#include "cli/snapshot_view.h"
#include "cli/verbs.h"

static const OptionGroup restore_options = {
    NULL, (const Option[]){
              {"with-config", 0, "", "also go back to the snapshot's config and image", ""},
              {.name = ""},
          }};

static int restore(const Arguments *arguments, Error *err) {
    Store store;
    Copied copied;
    OpenOptions wake = self_open_options();
    RestoreOptions options = {arguments->operands.items[1], option_value(arguments, "with-config"),
                              .wake = &wake};
    if (stop_options_grace(arguments, &options.grace_ms, err) < 0 ||
        name_options_store(arguments, &store, err) < 0 ||
        snapshot_restore(&store, &options, &copied, err) < 0)
        return -1;
    return copied_report(arguments, &store, &copied, false, err);
}

const Verb restore_verb = {
    .name = "restore",
    .usage = "NAME TAG",
    .summary = "put a jail's files back as they were in a snapshot",
    .details =
        "Replaces the files that stockade keeps for the jail with the snapshot's. What the jail "
        "has\n"
        "written there since is lost, staged changes too. A running jail is stopped and started\n"
        "again. The jail keeps its config and all of its snapshots.",
    .groups = {&name_options, &restore_options, &stop_options, &json_options},
    .least_operands = 2,
    .most_operands = 2,
    .run = restore,
};
