// `stockade kill`: signals a command in a named jail, and everything that it started.
#include "cli/name_options.h"
#include "cli/process_options.h"
#include "cli/verbs.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

enum { LAST_SIGNAL = 64 };

static const OptionGroup kill_options = {
    NULL, (const Option[]){
              {"signal", 's', "SIGNAL", "a name such as TERM, or a number (default KILL)", ""},
              {.name = ""},
          }};

// Returns 0 if the text names no signal.
static uint32_t parse_signal(const char *text) {
    if (!text[strspn(text, "0123456789")]) {
        unsigned long number = strtoul(text, NULL, 10);
        return number <= LAST_SIGNAL ? (uint32_t)number : 0;
    }
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        const char *known = sigabbrev_np(number);
        if (known && strcasecmp(known, name) == 0)
            return (uint32_t)number;
    }
    return 0;
}

static int kill_process(const Arguments *arguments, Error *err) {
    const char *signal = option_value(arguments, "signal");
    Stockade__Kill message = STOCKADE__KILL__INIT;
    message.has_id = true;
    PROTO_SET(&message, signal, signal ? parse_signal(signal) : SIGKILL);
    if (!message.signal)
        return fail(err, EINVAL,
                    "--signal: \"%s\" is neither a name such as TERM nor a number from 1 to %d",
                    signal, LAST_SIGNAL);
    if (process_options_id(arguments, &message.id, err) < 0)
        return -1;
    return process_options_run(arguments, &REQUEST(KILL, kill, &message), err);
}

const Verb kill_verb = {
    .name = "kill",
    .usage = "NAME ID [--signal SIGNAL]",
    .summary = "signal a jail's command and all that it started",
    .details = "Sends SIGKILL, or SIGNAL, to the command that `stockade ps` lists as ID and to "
               "everything\n"
               "that it started. It does not wait for them to end; `stockade attach` does.",
    .groups = {&name_options, &kill_options, &json_options},
    .least_operands = 2,
    .most_operands = 2,
    .run = kill_process,
};
