// Analyzes the text of a valid PCRE2 pattern, to search faster. The analysis is conservative:
// unfamiliar syntax turns the optimization off.
#pragma once

#include "jail/base/buffer.h"

// Whether the pattern can neither match a line end nor look past one.
bool pattern_stays_in_line(const char *pattern);
// Appends the longest plain text that every match contains, if any is known.
void pattern_required_text(const char *pattern, Buffer *out);
