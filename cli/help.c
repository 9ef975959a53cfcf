#include "cli/help.h"

#include "cli/verbs.h"

#include <string.h>

size_t help_verbs(Buffer *out, const char *prefix) {
    size_t count = 0;
    for (const Verb *const *verb = verbs; *verb; verb++) {
        if (!(*verb)->summary || strncmp((*verb)->name, prefix, strlen(prefix)) != 0)
            continue;
        buffer_printf(out, "  %-12s %s\n", (*verb)->name, (*verb)->summary);
        count++;
    }
    return count;
}

void help_overview(Buffer *out) {
    buffer_add_text(out,
                    "Usage: stockade VERB [OPTIONS] ...\n\n"
                    "Runs commands that you do not trust in a jail, without root or a daemon.\n\n"
                    "Verbs:\n");
    help_verbs(out, "");
    buffer_add_text(out, "\n`stockade VERB --help` lists a verb's options; `stockade --version` "
                         "prints the version.\n");
}

static void add_options(Buffer *out, const OptionGroup *group) {
    for (const Option *option = group->options; option->name[0]; option++) {
        size_t start = out->length;
        if (option->letter)
            buffer_printf(out, "  -%c, ", option->letter);
        else
            buffer_add_text(out, "      ");
        buffer_printf(out, "--%s %s", option->name, option->value);
        int padding = 29 - (int)(out->length - start);
        buffer_printf(out, "%*s %s\n", padding > 0 ? padding : 0, "", option->help);
    }
}

void help_verb(Buffer *out, const Verb *verb) {
    buffer_printf(out, "Usage: stockade %s %s\n\n%s\n", verb->name, verb->usage, verb->details);
    for (size_t i = 0; i < MAX_GROUPS && verb->groups[i]; i++) {
        if (verb->groups[i]->title) {
            buffer_printf(out, "\n%s:\n", verb->groups[i]->title);
            add_options(out, verb->groups[i]);
        }
    }
    buffer_add_text(out, "\nOptions:\n");
    for (size_t i = 0; i < MAX_GROUPS && verb->groups[i]; i++)
        if (!verb->groups[i]->title)
            add_options(out, verb->groups[i]);
    add_options(out, &help_options);
}
