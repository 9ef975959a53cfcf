// `stockade resume`: lets a paused jail run again.
#include "cli/name_options.h"
#include "cli/process_options.h"
#include "cli/verbs.h"

static int resume_jail(const Arguments *arguments, Error *err) {
    return process_options_run(arguments, &EMPTY_REQUEST(RESUME, resume), err);
}

const Verb resume_verb = {
    .name = "resume",
    .usage = "NAME",
    .summary = "let a paused jail run again",
    .details = "Undoes `stockade pause`. Resuming a jail that is not paused is fine.",
    .groups = {&name_options, &json_options},
    .least_operands = 1,
    .most_operands = 1,
    .run = resume_jail,
};
