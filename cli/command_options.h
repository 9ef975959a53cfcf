// The CMD options, which describe one command, and the report of its result.
#pragma once

#include "cli/json.h"
#include "cli/options.h"

#include "jail/wire/result.h"

extern const OptionGroup command_options;

int command_options_load(const Arguments *arguments, Command *command, Error *err) MUST_CHECK;

// Fails if --result-fd names a descriptor that cannot be written.
int result_fd_check(const Arguments *arguments, Error *err) MUST_CHECK;

// The result object. `captured` adds stdout and stderr.
json_t *result_json(const Result *result, bool captured);
// Reports the result as the options ask, and returns the exit status.
int result_report(const Arguments *arguments, const Result *result);
// A Verb's report_failure, for verbs that run a command.
void result_report_failure(const Arguments *arguments, const Error *err);
