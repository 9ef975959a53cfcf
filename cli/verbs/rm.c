// `stockade rm`: stops named jails and deletes their stored files.
#include "cli/name_options.h"
#include "cli/verbs.h"
#include "jail/client/stop.h"

static int rm(const Arguments *arguments, Error *err) {
    return stop_options_run(arguments, named_remove, err);
}

const Verb rm_verb = {
    .name = "rm",
    .usage = "NAME...",
    .summary = "stop a jail and delete the files that stockade keeps for it",
    .details = "Stops the jail and deletes its config, its log and the folders that stockade keeps "
               "for it,\n"
               "with its snapshots and any staged changes that are not applied. A folder that "
               "the config names\nis never deleted.",
    .groups = {&name_options, &stop_options, &json_options},
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = rm,
};
