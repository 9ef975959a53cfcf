// --help, from the tables that the parser uses.
#pragma once

#include "cli/options.h"

#include "jail/base/buffer.h"

// Appends a line for each verb whose name starts with `prefix`, and returns how many there are.
size_t help_verbs(Buffer *out, const char *prefix);
void help_overview(Buffer *out);
void help_verb(Buffer *out, const Verb *verb);
