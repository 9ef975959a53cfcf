// What can be told from the text of a valid PCRE2 pattern, to search faster. Each answer errs on
// the side of knowing nothing.
#pragma once

#include "jail/base/buffer.h"

// Whether it can neither match a line end nor see past one.
bool pattern_stays_in_line(const char *pattern);
// Appends the longest plain text that every match contains, if any is known.
void pattern_required_text(const char *pattern, Buffer *out);
