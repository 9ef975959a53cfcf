#include "cli/labels.h"

#include "cli/print.h"

#include <errno.h>
#include <string.h>

int sugar_label(Arena *arena, const char *value, Buffer *text, Error *err) {
    const char *equals = strchr(value, '=');
    if (!equals || equals == value)
        return fail(err, EINVAL, "it takes KEY=VALUE, not \"%s\"", value);
    buffer_add_text(text, "label { key: ");
    text_quote(text, arena_strndup(arena, value, (size_t)(equals - value)));
    buffer_add_text(text, " value: ");
    text_quote(text, equals + 1);
    buffer_add_text(text, " }");
    return 0;
}

json_t *labels_json(const Config *config) {
    json_t *labels = json_object();
    for (size_t i = 0; i < config->message->n_label; i++)
        json_object_set_new(labels, config->message->label[i]->key,
                            json_text(config->message->label[i]->value));
    return labels;
}

void labels_describe(Buffer *out, const Config *config) {
    for (size_t i = 0; i < config->message->n_label; i++) {
        buffer_add_text(out, i ? "," : "");
        add_printable(out, config->message->label[i]->key);
        buffer_add_byte(out, '=');
        add_printable(out, config->message->label[i]->value);
    }
}

const OptionGroup label_filter_options = {
    NULL, (const Option[]){
              {"label", 0, "KEY[=VALUE]",
               "only jails with this label; repeatable, and all must match", ""},
              {.name = ""},
          }};

int label_filter_check(const Arguments *arguments, Error *err) {
    for (size_t i = 0; i < arguments->given_count; i++) {
        const Given *given = &arguments->given[i];
        if (given->group == &label_filter_options && !strcspn(given->value, "="))
            return fail(err, EINVAL, "--label takes KEY or KEY=VALUE, not \"%s\"", given->value);
    }
    return 0;
}

static bool has_label(const Config *config, const char *wanted) {
    size_t length = strcspn(wanted, "=");
    for (size_t i = 0; config && i < config->message->n_label; i++) {
        const Stockade__Label *label = config->message->label[i];
        if (strncmp(label->key, wanted, length) == 0 && !label->key[length])
            return !wanted[length] || strcmp(label->value, wanted + length + 1) == 0;
    }
    return false;
}

bool label_filter_matches(const Arguments *arguments, const Config *config) {
    for (size_t i = 0; i < arguments->given_count; i++)
        if (arguments->given[i].group == &label_filter_options &&
            !has_label(config, arguments->given[i].value))
            return false;
    return true;
}
