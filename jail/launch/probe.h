// Finding out what a host supports by trying it.
#pragma once

#include "jail/wire/result.h"

// Builds the jail that a config text describes, runs `true` in it without stdio, and ends it.
int probe_jail(const char *text, Result *result, Error *err) MUST_CHECK;
