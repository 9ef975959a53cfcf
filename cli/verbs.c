#include "cli/verbs.h"

const Verb *const verbs[] = {
    &run_verb,     &start_verb, &exec_verb,  &stop_verb,   &rm_verb,        &list_verb,
    &inspect_verb, &logs_verb,  &check_verb, &doctor_verb, &supervise_verb, NULL,
};
