// A session leaves the signals blocked, so a result that nobody reads would wait beyond their
// reach.
#pragma once

#include <stdbool.h>

// From here on, a signal that asks this process to end gives it five more seconds, after which it
// exits with 125. With `at_once`, they start now.
void stall_limit(bool at_once);
