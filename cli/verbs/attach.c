// `stockade attach`: follows a managed process's output, and passes stdin to it.
#include "cli/session/attach.h"
#include "cli/command_options.h"
#include "cli/name_options.h"
#include "cli/print.h"
#include "cli/process_options.h"
#include "cli/session/streams.h"
#include "cli/verbs.h"

static int attach(const Arguments *arguments, Error *err) {
    Store store;
    uint32_t id = 0;
    bool json = option_value(arguments, "json");
    if (process_options_id(arguments, &id, err) < 0 || streams_check(err) < 0 ||
        process_options_store(arguments, &store, err) < 0)
        return -1;
    CLEANUP(result_free) Result result = {0};
    int ended = named_attach(&store, id, json, &result, err);
    if (ended)
        return ended < 0 ? -1 : result_report(arguments, &result);
    if (result.ending_signal)
        return EXIT_SIGNAL_BASE + result.ending_signal;
    print_message(arena_printf(arguments->arena, "detached; process %u goes on", id));
    return 0;
}

const Verb attach_verb = {
    .name = "attach",
    .usage = "NAME ID [--json]",
    .summary = "follow a managed process, and write to its stdin",
    .details =
        "Prints the process's kept output and then its live output, and exits with its status. If\n"
        "it was started with -i or -t, it gets this stdin. Leaving never ends it: press Ctrl-C, "
        "or\n"
        "Ctrl-] if it has a terminal.",
    .groups = {&name_options, &json_options},
    .least_operands = 2,
    .most_operands = 2,
    .run = attach,
    .report_failure = result_report_failure,
};
