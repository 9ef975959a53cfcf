#include "cli/review/report.h"

#include "cli/name_options.h"
#include "cli/print.h"

int review_run(const Arguments *arguments, ReviewAction *action, Store *store, Review *review,
               Error *err) {
    Selection selection = {.paths = {arguments->operands.items + 1, arguments->operands.count - 1},
                           .force = option_value(arguments, "force")};
    if (name_options_store(arguments, store, err) < 0 || action(store, &selection, review, err) < 0)
        return -1;
    for (size_t i = 0;
         !selection.paths.count && !option_value(arguments, "json") && i < review->others.count;
         i++)
        print_message(arena_printf(arguments->arena, "%s is staged too; give it as the PATH",
                                   review->others.items[i]));
    return 0;
}

const char *change_name(const Change *change) {
    static const char names[][12] = {"added", "modified", "deleted"};
    return names[change->kind];
}

json_t *review_json(const Store *store, const Review *review) {
    return json_pack("{so so so sn}", "name", json_text(store->name), "mount",
                     json_text(review->mount->dst), "other_mounts",
                     json_texts(review->others.items, review->others.count), "error");
}

static const struct {
    char key[12];
    char words[60];
    bool fails;
} outcomes[] = {
    [OUTCOME_CONFLICT] = {"conflicts", "conflict: the host changed it too, and both versions stay",
                          true},
    [OUTCOME_HELD_BACK] = {"held_back", "held back: a permission rule denies it", false},
    [OUTCOME_SKIPPED] = {"skipped", "skipped: a special file, or a reserved name", false},
    [OUTCOME_FAILED] = {"failed", "failed", true},
};

static void add_outcome(Arena *arena, const Change *change, const char *done, json_t *report,
                        Buffer *text) {
    json_t *path = json_text(change->path);
    if (change->outcome == OUTCOME_FAILED)
        path = json_pack("{so so}", "path", path, "error", json_text(change->error));
    json_array_append_new(json_object_get(report, change->outcome == OUTCOME_DONE
                                                      ? done
                                                      : outcomes[change->outcome].key),
                          path);
    if (change->outcome == OUTCOME_DONE)
        add_line(text, arena_printf(arena, "%s %-9s", done, change_name(change)), change->path);
    else
        add_line(text, "",
                 arena_printf(arena, "%s: %s%s%s", change->path, outcomes[change->outcome].words,
                              change->error ? ": " : "", change->error ? change->error : ""));
}

static const char *explain_failure(const json_t *report) {
    return json_array_size(json_object_get(report, "conflicts"))
               ? "there are conflicts; `apply --force` takes the jail's version, and `discard` the "
                 "host's"
               : "some changes failed; run it again once the cause is mended";
}

int review_carry(const Arguments *arguments, ReviewAction *action, const char *done, Error *err) {
    Store store;
    CLEANUP(review_close) Review review = REVIEW_NONE;
    if (review_run(arguments, action, &store, &review, err) < 0)
        return -1;
    AUTO_BUFFER Buffer text = {0};
    json_t *report = review_json(&store, &review);
    for (Outcome outcome = OUTCOME_DONE; outcome < COUNT(outcomes); outcome++)
        json_object_set_new(report, outcome == OUTCOME_DONE ? done : outcomes[outcome].key,
                            json_array());
    size_t left = 0;
    for (size_t i = 0; i < review.changes.count; i++) {
        const Change *change = review.changes.items[i];
        if (change->outcome &&
            (change->is_listed || (change->outcome != OUTCOME_DONE && !change->explained)))
            add_outcome(arguments->arena, change, done, report, &text);
        left += outcomes[change->outcome].fails;
    }
    const char *failure = left ? explain_failure(report) : NULL;
    json_object_set_new(report, "error", json_text(failure));
    bool json = option_value(arguments, "json");
    int status = json ? print_json(json_incref(report), err) : print_text(&text, err);
    if (status == 0 && failure && !json)
        print_message(failure);
    json_decref(report);
    return status < 0 ? -1 : left > 0;
}
