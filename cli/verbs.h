// The verbs. Each is a file in cli/verbs/.
#pragma once

#include "cli/options.h"

extern const Verb run_verb, check_verb, doctor_verb;

// In the order of --help; ends with NULL.
extern const Verb *const verbs[];
