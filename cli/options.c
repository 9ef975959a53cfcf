#include "cli/options.h"

#include "jail/config/text/text.h"

#include <errno.h>
#include <string.h>

const OptionGroup help_options = {NULL, (const Option[]){
                                            {"help", 'h', "", "show this help", ""},
                                            {.name = ""},
                                        }};

const OptionGroup json_options = {NULL,
                                  (const Option[]){
                                      {"json", 0, "", "print the result as one JSON object", ""},
                                      {.name = ""},
                                  }};

static const OptionGroup *group_at(const Verb *verb, size_t index) {
    return index < MAX_GROUPS ? verb->groups[index] : &help_options;
}

// Finds a long option by `name`, or with `length` 0, a short one by its letter.
static Given find(const Verb *verb, const char *name, size_t length) {
    for (size_t i = 0; i <= MAX_GROUPS; i++) {
        const OptionGroup *group = group_at(verb, i);
        for (const Option *option = group ? group->options : NULL; option && option->name[0];
             option++)
            if (length ? strncmp(option->name, name, length) == 0 && !option->name[length]
                       : option->letter == name[0])
                return (Given){option, group, ""};
    }
    return (Given){0};
}

static int fail_unknown(const Arguments *arguments, const char *word, Error *err) {
    Strings names = {0};
    for (size_t i = 0; i <= MAX_GROUPS; i++) {
        const OptionGroup *group = group_at(arguments->verb, i);
        for (const Option *option = group ? group->options : NULL; option && option->name[0];
             option++)
            strings_add(arguments->arena, &names, option->name);
    }
    // Leave the option's value out of the message, since it may be a secret.
    const char *shown = arena_strndup(arguments->arena, word, strcspn(word, "="));
    const char *near =
        text_nearest(shown + strspn(shown, "-"), (const char *const *)names.items, names.count);
    if (near)
        return fail(err, EINVAL, "unknown option %s; did you mean --%s?", shown, near);
    return fail(err, EINVAL, "unknown option %s; see `stockade %s --help`", shown,
                arguments->verb->name);
}

// `attached` is the value that stands in the option's own word, or NULL.
static int add_given(Arguments *arguments, Given given, const char *attached, char ***words,
                     Error *err) {
    if (given.option->value[0] && !attached && !(*words)[1])
        return fail(err, EINVAL, "--%s needs a value: %s", given.option->name, given.option->value);
    if (given.option->value[0]) {
        const char *value = attached ? attached : *++*words, *name = given.option->name;
        bool is_secret = strcmp(name, "env") == 0 || strcmp(name, "set") == 0;
        given.value = is_secret ? arena_copy_secret(arguments->arena, value, strlen(value))
                                : arena_strdup(arguments->arena, value);
    }
    ARENA_PUSH(arguments->arena, arguments->given, arguments->given_count, given);
    return 0;
}

// Short options may share a word, as in -iF. Only the first letter may take the rest of the word as
// its value, so that -detach is an error and not -d -e tach.
static int parse_letters(Arguments *arguments, char ***words, Error *err) {
    const char *word = **words;
    size_t before = arguments->given_count;
    for (const char *letter = word + 1; *letter; letter++) {
        Given given = find(arguments->verb, letter, 0);
        if (!given.option || (given.option->value[0] && letter[1] && letter > word + 1)) {
            // Drop the letters so far, so that -hostname does not count as -h.
            arguments->given_count = before;
            return fail_unknown(arguments, word, err);
        }
        if (given.option->value[0])
            return add_given(arguments, given, letter[1] ? letter + 1 : NULL, words, err);
        ARENA_PUSH(arguments->arena, arguments->given, arguments->given_count, given);
    }
    return 0;
}

// Reads the option at **words, and moves *words to its last word.
static int parse_option(Arguments *arguments, char ***words, Error *err) {
    const char *word = **words;
    if (word[1] != '-')
        return parse_letters(arguments, words, err);
    size_t length = strcspn(word + 2, "=");
    Given given = length ? find(arguments->verb, word + 2, length) : (Given){0};
    if (!given.option)
        return fail_unknown(arguments, word, err);
    const char *attached = word[2 + length] ? word + 3 + length : NULL;
    if (attached && !given.option->value[0])
        return fail(err, EINVAL, "--%s takes no value", given.option->name);
    return add_given(arguments, given, attached, words, err);
}

static int check_operands(const Arguments *arguments, Error *err) {
    const Verb *verb = arguments->verb;
    if (arguments->operands.count > verb->most_operands)
        return fail(err, EINVAL, "unexpected argument \"%s\"; usage: stockade %s %s",
                    arguments->operands.items[verb->most_operands], verb->name, verb->usage);
    if (arguments->operands.count < verb->least_operands)
        return fail(err, EINVAL, "an argument is missing; usage: stockade %s %s", verb->name,
                    verb->usage);
    return 0;
}

int options_parse(Arguments *arguments, char **words, Error *err) {
    const Verb *verb = arguments->verb;
    bool failed = false, options_over = false;
    Error later;
    for (; *words; words++) {
        const char *word = *words;
        if (!options_over && strcmp(word, "--") == 0) {
            options_over = true;
        } else if (!options_over && word[0] == '-' && word[1]) {
            failed |= parse_option(arguments, &words, failed ? &later : err) < 0;
        } else if (verb->takes_command && arguments->operands.count == verb->most_operands) {
            strings_add(arguments->arena, &arguments->command, word);
            options_over |= !failed; // after an unknown option, this may be its value
        } else {
            strings_add(arguments->arena, &arguments->operands, word);
        }
    }
    return failed ? -1 : check_operands(arguments, err);
}

const char *option_value(const Arguments *arguments, const char *name) {
    for (size_t i = arguments->given_count; i-- > 0;)
        if (strcmp(arguments->given[i].option->name, name) == 0)
            return arguments->given[i].value;
    return NULL;
}

int option_number(const Arguments *arguments, const char *name, long long least, long long most,
                  long long *number, Error *err) {
    const char *text = option_value(arguments, name);
    if (!text)
        return 0;
    char *end = NULL;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (value > most || (errno && value > 0))
        return fail(err, EINVAL, "--%s is at most %lld, not \"%s\"", name, most, text);
    if (errno || end == text || *end || value < least)
        return fail(err, EINVAL, "--%s needs a whole number, %lld or more, not \"%s\"", name, least,
                    text);
    *number = value;
    return 0;
}
