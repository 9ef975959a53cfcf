#include "cli/verbs.h"

const Verb *const verbs[] = {&run_verb, &check_verb, &doctor_verb, NULL};
