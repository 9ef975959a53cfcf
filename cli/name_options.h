// NAME, and what the options say about the jail that it names.
#pragma once

#include "cli/options.h"

#include "jail/client/start.h"

// Just --var, for verbs without the JAIL options.
extern const OptionGroup name_options;
// --grace, for verbs that stop a jail.
extern const OptionGroup stop_options;

// The store of the first operand, filled from --var.
int name_options_store(const Arguments *arguments, Store *store, Error *err) MUST_CHECK;
// The same for a name that is written elsewhere.
int name_options_locate(const Arguments *arguments, const char *written, Store *store, Error *err)
    MUST_CHECK;
// Builds OpenOptions that create the jail from the JAIL options. If any was given, `exact` is set,
// so an existing jail must have the same config.
int name_options_load(const Arguments *arguments, const Store *store, OpenOptions *open_options,
                      Error *err) MUST_CHECK;

// The value of --grace, or its default.
int stop_options_grace(const Arguments *arguments, uint64_t *grace_ms, Error *err) MUST_CHECK;

typedef int StopFunction(const Store *store, uint64_t grace_ms, Error *err);
// A verb that takes --grace and calls `stop` for each NAME. Returns as a Verb's `run` does.
int stop_options_run(const Arguments *arguments, StopFunction *stop, Error *err) MUST_CHECK;
