// --help, from the tables that the parser uses.
#pragma once

#include "cli/options.h"

#include "jail/base/buffer.h"

void help_overview(Buffer *out);
void help_verb(Buffer *out, const Verb *verb);
