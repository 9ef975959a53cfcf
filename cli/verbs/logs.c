// `stockade logs`: prints the stored output of a named jail's managed processes.
#include "cli/name_options.h"
#include "cli/print.h"
#include "cli/verbs.h"

#include "jail/client/request.h"
#include "jail/store/log.h"

#include <errno.h>

static const OptionGroup logs_options = {
    NULL, (const Option[]){
              {"follow", 'f', "", "go on printing until the jail stops", ""},
              {.name = ""},
          }};

static int take(const Buffer *piece, void *collected, Error *err) {
    if (!collected)
        return print_text(piece, err);
    buffer_add(collected, piece->data, piece->length);
    return 0;
}

// The reason why the log is incomplete, or NULL. Only a running supervisor knows of one, so if none
// answers, the log is taken to be complete.
static const char *find_gap(const Store *store) {
    Stockade__JailStatus *status = NULL;
    Error ignored;
    return named_inspect(store, &status, &ignored) == 0 && status ? status->log_error : NULL;
}

static int logs(const Arguments *arguments, Error *err) {
    Store store;
    Record record;
    AUTO_BUFFER Buffer all = {0};
    bool json = option_value(arguments, "json"), follow = option_value(arguments, "follow");
    if (json && follow)
        return fail(err, EINVAL, "--follow does not go with --json");
    if (name_options_store(arguments, &store, err) < 0 || record_read(&store, &record, err) < 0)
        return -1;
    if (log_read(&store, follow, take, json ? &all : NULL, err) < 0)
        return err->code == EPIPE ? 0 : -1;
    const char *gap = find_gap(&store);
    if (gap)
        print_message(gap);
    if (json && print_json(json_pack("{so so so}", "name", json_text(store.name), "log",
                                     json_bytes(all.data, all.length), "error", json_text(gap)),
                           err) < 0)
        return -1;
    return gap ? EXIT_SETUP_FAILED : 0;
}

const Verb logs_verb = {
    .name = "logs",
    .usage = "NAME [-f]",
    .summary = "print the output of a jail's managed processes",
    .details =
        "Prints the last 1 to 2 MiB that the jail's managed processes wrote, and stockade's own\n"
        "notes about the jail. The log stays when the jail stops.",
    .groups = {&name_options, &logs_options, &json_options},
    .least_operands = 1,
    .most_operands = 1,
    .run = logs,
};
