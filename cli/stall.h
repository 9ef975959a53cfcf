// Limits how long writing a result can block. A session leaves signals blocked, so if nobody read
// the result, not even SIGTERM or Ctrl-C could end this process.
#pragma once

#include <stdbool.h>

// From here on, SIGTERM, SIGINT, SIGQUIT or SIGHUP gives this process five more seconds, after
// which it exits with 125. With `at_once`, the five seconds start now.
void stall_limit(bool at_once);
