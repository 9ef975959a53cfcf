// One command in a named jail, with the caller's stdio, terminal and signals.
#pragma once

#include "jail/client/claim.h"
#include "jail/wire/result.h"

int named_exec(const Store *store, const OpenOptions *open_options, const Command *command,
               Result *result, Error *err) MUST_CHECK;
