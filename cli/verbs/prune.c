// `stockade prune`: removes the named jails that nobody has used for a while.
#include "cli/jail_survey.h"
#include "cli/labels.h"
#include "cli/print.h"
#include "cli/verbs.h"

#include "jail/client/prune.h"
#include "jail/config/units.h"

#include <errno.h>
#include <time.h>

static const OptionGroup prune_options = {
    NULL,
    (const Option[]){
        {"unused-for", 0, "DURATION", "how long a jail must have gone unused, such as 30d", ""},
        {"dry-run", 0, "", "print the names, and remove nothing", ""},
        {.name = ""},
    }};

typedef struct {
    int64_t since; // a jail stays if its last use is later than this
    bool dry_run, json;
    json_t *removed, *skipped;
    Error failure; // the first; its code is 0 without one
} Pruning;

static void skip(Pruning *pruning, const JailView *view, const char *why) {
    print_message(arena_printf(view->store->arena, "skipped \"%s\": %s", view->record.name, why));
    json_array_append_new(
        pruning->skipped,
        json_pack("{so so}", "name", json_text(view->record.name), "reason", json_text(why)));
}

// Each name is printed as soon as its jail is removed, so that an interrupted prune still shows
// what it did.
static void note_removed(Pruning *pruning, const JailView *view) {
    json_array_append_new(pruning->removed, json_text(view->record.name));
    AUTO_BUFFER Buffer line = {0};
    add_line(&line, "", template_quote(view->store->arena, view->record.name));
    Error err;
    if (!pruning->json && print_text(&line, &err) < 0 && !pruning->failure.code)
        pruning->failure = err;
}

static void consider(void *owner, const JailView *view, const Error *problem) {
    Pruning *pruning = owner;
    const Stockade__JailStatus *status = view->status;
    Error err;
    if (problem) {
        skip(pruning, view, problem->text);
    } else if (status && !status->release) {
        skip(pruning, view, "it runs under an older stockade, which does not tell its last use");
    } else if (view->last_used_at > pruning->since) {
        return;
    } else if (named_prune(view->store, pruning->since, pruning->dry_run, &err) == 0) {
        note_removed(pruning, view);
    } else if (err.code != ENOENT) {
        skip(pruning, view, err.text);
        if (err.code != EAGAIN && !pruning->failure.code)
            error_set(&pruning->failure, err.code, "cannot prune \"%s\"", view->record.name);
    }
}

static int read_since(const Arguments *arguments, int64_t *since, Error *err) {
    enum { SECOND_US = 1000000 };
    const char *text = option_value(arguments, "unused-for");
    uint64_t age_us = 0;
    if (!text)
        return fail(err, EINVAL, "prune needs --unused-for, such as --unused-for 30d");
    if (units_parse_duration(text, &age_us, err) < 0)
        return fail_context(err, "--unused-for");
    if (age_us == UNITS_UNLIMITED)
        return fail(err, EINVAL, "--unused-for needs a duration, such as 30d");
    // Add a second, because the time of last use is rounded down to whole seconds.
    *since = time(NULL) - (age_us ? (int64_t)((age_us + SECOND_US - 1) / SECOND_US) + 1 : 0);
    return 0;
}

static int prune(const Arguments *arguments, Error *err) {
    Pruning pruning = {.dry_run = option_value(arguments, "dry-run"),
                       .json = option_value(arguments, "json")};
    if (read_since(arguments, &pruning.since, err) < 0)
        return -1;
    pruning.removed = json_array();
    pruning.skipped = json_array();
    int status = jail_survey(arguments, &(JailSurvey){true, false, consider, &pruning}, err);
    const char *failure = pruning.failure.code ? pruning.failure.text : NULL;
    if (failure)
        print_message(failure);
    json_t *report =
        json_pack("{so so sb so}", "removed", pruning.removed, "skipped", pruning.skipped,
                  "dry_run", pruning.dry_run, "error", json_text(failure));
    if (status == 0 && pruning.json)
        status = print_json(report, err);
    else
        json_decref(report);
    return status == 0 && failure ? EXIT_SETUP_FAILED : status;
}

const Verb prune_verb = {
    .name = "prune",
    .usage = "--unused-for DURATION [--label KEY=VALUE] [--dry-run]",
    .summary = "remove the jails that nobody has used for a while",
    .details = "Removes, as `rm` does, each jail whose last use is that long ago, and prints its "
               "name.\n"
               "A jail stays if it has a process, an open call or an owner, is paused or under "
               "review, or\n"
               "does not answer.",
    .groups = {&prune_options, &label_filter_options, &json_options},
    .run = prune,
};
