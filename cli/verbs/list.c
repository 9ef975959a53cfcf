// `stockade list`: the named jails, as a table, as names or as JSON.
#include "cli/jail_survey.h"
#include "cli/labels.h"
#include "cli/print.h"
#include "cli/verbs.h"

#include <errno.h>

#define SHORT_COLUMNS "%-24s %-8s "
#define LONG_COLUMNS "%-20s %-7s %-8s %-5s %-7s %-8s %-16s "

static const OptionGroup list_options = {
    NULL, (const Option[]){
              {"long", 'l', "", "add the last use, usage, version and labels", ""},
              {"names", 0, "", "print only the names, one a line, as other verbs take them", ""},
              {.name = ""},
          }};

static void add_name(void *text, const JailView *view, const Error *problem) {
    (void)problem;
    add_line(text, "", template_quote(view->store->arena, view->record.name));
}

static void add_object(void *jails, const JailView *view, const Error *problem) {
    json_array_append_new(jails,
                          problem ? json_pack("{so ss so}", "name", json_text(view->record.name),
                                              "state", "unknown", "error", json_text(problem->text))
                                  : jail_view_json(view));
}

static void add_long_columns(Buffer *text, const JailView *view) {
    UsageTexts usage = jail_view_usage_texts(view);
    AUTO_BUFFER Buffer labels = {0};
    labels_describe(&labels, view->record.config);
    buffer_printf(text, LONG_COLUMNS, time_text(view->store->arena, view->last_used_at),
                  usage.memory, usage.cpu, usage.processes, usage.disk,
                  view->status && view->status->release ? view->status->release : "-",
                  labels.length ? labels.data : "-");
}

static void add_row(void *owner, const JailView *view, const Error *problem) {
    Buffer *text = owner;
    buffer_printf(text, SHORT_COLUMNS, view->record.name,
                  problem ? "unknown" : jail_view_state(view));
    if (problem)
        add_printable(text, problem->text);
    else if (view->measured)
        add_long_columns(text, view);
    jail_view_add_commands(text, view);
    while (text->data[text->length - 1] == ' ')
        buffer_set_length(text, text->length - 1);
    buffer_add_byte(text, '\n');
}

static int list_as_json(const Arguments *arguments, Error *err) {
    json_t *jails = json_array();
    if (jail_survey(arguments, &(JailSurvey){true, true, add_object, jails}, err) == 0)
        return print_json(json_pack("{so sn}", "jails", jails, "error"), err);
    json_decref(jails);
    return -1;
}

static int list(const Arguments *arguments, Error *err) {
    bool names = option_value(arguments, "names"), is_long = option_value(arguments, "long");
    if (names && (is_long || option_value(arguments, "json")))
        return fail(err, EINVAL, "--names does not go with --%s", is_long ? "long" : "json");
    if (option_value(arguments, "json"))
        return list_as_json(arguments, err);
    AUTO_BUFFER Buffer text = {0};
    if (!names) {
        buffer_printf(&text, SHORT_COLUMNS, "NAME", "STATE");
        if (is_long)
            buffer_printf(&text, LONG_COLUMNS, "USED", "MEMORY", "CPU", "PIDS", "DISK", "VERSION",
                          "LABELS");
        buffer_add_text(&text, "PROCESSES\n");
    }
    // --names asks no supervisor, so that a shell's completion never waits for one.
    JailSurvey survey = {!names, is_long, names ? add_name : add_row, &text};
    return jail_survey(arguments, &survey, err) < 0 ? -1 : print_text(&text, err);
}

const Verb list_verb = {
    .name = "list",
    .usage = "[--label KEY=VALUE] [--long] [--names] [--json]",
    .summary = "list the named jails",
    .details = "Lists each named jail with its state and its running managed processes.",
    .groups = {&label_filter_options, &list_options, &json_options},
    .run = list,
};
