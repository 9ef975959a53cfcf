// The JAIL options, which describe a jail. Each is sugar for config text.
#pragma once

#include "cli/options.h"

#include "jail/config/config.h"

extern const OptionGroup jail_options;

// The validated config: files and --set in order, then the other options.
int jail_options_load(const Arguments *arguments, Config **config, Error *err) MUST_CHECK;
