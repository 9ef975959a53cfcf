#include "cli/name_options.h"
#include "cli/print.h"
#include "cli/review/patch.h"
#include "cli/review/report.h"
#include "cli/verbs.h"

#include <errno.h>
#include <unistd.h>

static const OptionGroup diff_options = {
    NULL,
    (const Option[]){
        {"stat", 0, "", "list the changed paths and count their lines, without the patch", ""},
        {.name = ""},
    }};

static const char *type_name(mode_t mode) {
    if (S_ISDIR(mode))
        return "directory";
    return S_ISREG(mode) ? "file" : S_ISLNK(mode) ? "symlink" : "other";
}

static json_t *mode_json(mode_t mode) {
    return mode ? json_integer(mode & ACCESSPERMS) : json_null();
}

static json_t *change_json(const Change *change, const PatchCounts *counts) {
    return json_pack("{so ss ss so so sb sI sI sb sb}", "path", json_text(change->path), "change",
                     change_name(change), "type",
                     type_name(change->staged.mode ? change->staged.mode : change->host.mode),
                     "old_mode", mode_json(change->host.mode), "mode",
                     mode_json(change->staged.mode), "binary", counts->binary, "insertions",
                     (json_int_t)counts->insertions, "deletions", (json_int_t)counts->deletions,
                     "conflict", change->conflict, "held_back", change->denied);
}

static void add_stat_line(Buffer *out, const Change *change, const PatchCounts *counts) {
    buffer_printf(out, "%-9s", change_name(change));
    patch_add_path(out, "", change->path);
    if (counts->binary)
        buffer_add_text(out, " | binary");
    else if (counts->insertions || counts->deletions)
        buffer_printf(out, " | +%zu -%zu", counts->insertions, counts->deletions);
    buffer_printf(out, "%s%s\n", change->conflict ? " (conflict)" : "",
                  change->denied ? " (held back)" : "");
}

// Appends each change to the patch, to `list` and to `stat`.
static int describe(const Review *review, Patch *patch, json_t *list, Buffer *stat, Error *err) {
    PatchCounts total = {0};
    size_t paths = 0;
    for (size_t i = 0; i < review->changes.count; i++) {
        const Change *change = review->changes.items[i];
        PatchCounts counts;
        if (change->selected && change->differs && !change->is_listed)
            patch_add_mode(patch, change);
        if (!change->selected || !change->is_listed)
            continue;
        if (patch_add(patch, change, &counts, err) < 0)
            return -1;
        json_array_append_new(list, change_json(change, &counts));
        add_stat_line(stat, change, &counts);
        paths++;
        total.insertions += counts.insertions;
        total.deletions += counts.deletions;
    }
    if (paths)
        buffer_printf(stat, "%zu file%s changed, %zu insertions(+), %zu deletions(-)\n", paths,
                      paths == 1 ? "" : "s", total.insertions, total.deletions);
    return 0;
}

static int diff(const Arguments *arguments, Error *err) {
    Store store;
    CLEANUP(review_close) Review review = REVIEW_NONE;
    if (review_run(arguments, review_diff, &store, &review, err) < 0)
        return -1;
    bool json = option_value(arguments, "json"), terminal = !json && isatty(STDOUT_FILENO);
    const char *no_colour = getenv("NO_COLOR");
    Patch patch = {.layer = &review.layer,
                   .fd = json ? -1 : STDOUT_FILENO,
                   .for_terminal = terminal,
                   .coloured = terminal && !(no_colour && no_colour[0]),
                   .utf8_only = json,
                   .count_only = option_value(arguments, "stat")};
    AUTO_BUFFER Buffer stat = {0};
    json_t *report = review_json(&store, &review), *list = json_array();
    json_object_set_new(report, "changes", list);
    int status = describe(&review, &patch, list, &stat, err);
    json_object_set_new(report, "patch",
                        patch.count_only ? json_null()
                                         : json_bytes(patch.out.data, patch.out.length));
    buffer_free(&patch.out);
    if (status == 0 && (json || patch.count_only))
        status = json ? print_json(json_incref(report), err) : print_text(&stat, err);
    json_decref(report);
    return status < 0 && err->code == EPIPE ? 0 : status; // a pager was closed
}

const Verb diff_verb = {
    .name = "diff",
    .usage = "NAME [PATH...] [--stat]",
    .summary = "show a staged workspace's changes as a patch",
    .details =
        "Prints what the jail has changed in its staged folder, as a patch for `git apply`. What\n"
        "such a patch cannot hold, such as an empty folder, is named in lines that start with #.",
    .groups = {&name_options, &diff_options, &json_options},
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = diff,
};
