// The program's entry point: finds the verb, parses its options, runs it, and reports a failure.
#include "cli/help.h"
#include "cli/print.h"
#include "cli/verbs.h"

#include "cli/self.h"
#include "jail/base/title.h"
#include "jail/config/text/text.h"

#include <errno.h>
#include <string.h>

// How many of `words` spell the verb's name: 0, 1 or 2.
static int match(const Verb *verb, char **words) {
    size_t length = strcspn(verb->name, " ");
    if (strncmp(verb->name, words[0], length) != 0 || words[0][length])
        return 0;
    if (!verb->name[length])
        return 1;
    return words[1] && strcmp(verb->name + length + 1, words[1]) == 0 ? 2 : 0;
}

static bool is_help(const char *word) {
    return word && (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"));
}

static int fail_unknown_verb(Arena *arena, char **words, Error *err) {
    Strings names = {0};
    for (const Verb *const *verb = verbs; *verb; verb++)
        strings_add(arena, &names, (*verb)->name);
    const char *near = text_nearest(words[0], (const char *const *)names.items, names.count);
    if (near)
        return fail(err, EINVAL, "unknown verb \"%s\"; did you mean \"%s\"?", words[0], near);
    return fail(err, EINVAL, "unknown verb \"%s\"; see `stockade --help`", words[0]);
}

// For the first word of two-word verbs, such as "file".
static int list_family(char **words, bool explains, const Buffer *list, Error *err) {
    if (!words[1] && !explains)
        return fail(err, EINVAL, "a verb is missing; see `stockade %s --help`", words[0]);
    if (words[1] && !is_help(words[1]))
        return fail(err, EINVAL, "unknown verb \"%s %s\"; see `stockade %s --help`", words[0],
                    words[1], words[0]);
    AUTO_BUFFER Buffer text = {0};
    buffer_printf(
        &text,
        "Usage: stockade %s VERB ...\n\n%s\n`stockade %s VERB --help` lists a verb's options.\n",
        words[0], list->data, words[0]);
    return print_text(&text, err);
}

static int run_verb_with(Arguments *arguments, char **argv, char **words, Error *err) {
    if (arguments->verb->run_words)
        return arguments->verb->run_words(arguments->arena, argv, words);
    int parsed = options_parse(arguments, words, err);
    if (option_value(arguments, "help")) {
        AUTO_BUFFER Buffer text = {0};
        help_verb(&text, arguments->verb);
        return print_text(&text, err);
    }
    if (parsed < 0 || (arguments->verb->launches && self_protect(argv, err) < 0))
        return -1;
    return arguments->verb->run(arguments, err);
}

static int dispatch(Arguments *arguments, char **argv, Error *err) {
    if (argv[0] && strcmp(basename(argv[0]), nsjail_verb.name) == 0)
        return nsjail_verb.run_words(arguments->arena, argv, argv + 1);
    if (!argv[0] || !argv[1])
        return fail(err, EINVAL, "a verb is missing; see `stockade --help`");
    bool explains = strcmp(argv[1], "help") == 0 && argv[2];
    char **words = argv + 1 + explains, *help[] = {"--help", NULL};
    for (const Verb *const *verb = verbs; *verb; verb++) {
        int length = match(*verb, words);
        if (length) {
            arguments->verb = *verb;
            return run_verb_with(arguments, argv, explains ? help : words + length, err);
        }
    }
    AUTO_BUFFER Buffer text = {0};
    if (strcmp(words[0], "--version") == 0)
        buffer_add_text(&text, "stockade " STOCKADE_VERSION "\n");
    else if (is_help(words[0]))
        help_overview(&text);
    else if (help_verbs(&text, arena_printf(arguments->arena, "%s ", words[0])))
        return list_family(words, explains, &text, err);
    else
        return fail_unknown_verb(arguments->arena, words, err);
    return print_text(&text, err);
}

int main(int argc, char **argv) {
    title_remember(argc, argv);
    AUTO_ARENA Arena arena = {0};
    Arguments arguments = {.arena = &arena};
    Error err;
    int status = self_prepare(&err) < 0 ? -1 : dispatch(&arguments, argv, &err);
    if (status >= 0)
        return status;
    if (arguments.verb && arguments.verb->report_failure)
        arguments.verb->report_failure(&arguments, &err);
    else
        print_failure(&err, option_value(&arguments, "json"));
    return EXIT_SETUP_FAILED;
}
