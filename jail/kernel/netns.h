// Sets up the loopback interface of the caller's network namespace.
#pragma once

#include "jail/base/error.h"

int netns_loopback_up(Error *err) MUST_CHECK;
