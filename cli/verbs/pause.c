// `stockade pause`: freezes every process of a named jail.
#include "cli/name_options.h"
#include "cli/process_options.h"
#include "cli/verbs.h"

static int pause_jail(const Arguments *arguments, Error *err) {
    return process_options_run(arguments, &EMPTY_REQUEST(PAUSE, pause), err);
}

const Verb pause_verb = {
    .name = "pause",
    .usage = "NAME",
    .summary = "freeze every process of a jail",
    .details =
        "Freezes the jail until `stockade resume`. Timeouts and the idle timeout stand still. New\n"
        "commands and file calls are refused meanwhile. Pausing a paused jail is fine.",
    .groups = {&name_options, &json_options},
    .least_operands = 1,
    .most_operands = 1,
    .run = pause_jail,
};
