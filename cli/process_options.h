// Shared by the verbs that act on a running jail and never wake it.
#pragma once

#include "cli/options.h"
#include "jail/client/request.h"

// The store of the first operand. Fails if there is no such jail.
int process_options_store(const Arguments *arguments, Store *store, Error *err) MUST_CHECK;
// The second operand, a process's id.
int process_options_id(const Arguments *arguments, uint32_t *id, Error *err) MUST_CHECK;
// A verb that sends one request, and reports only with --json.
int process_options_run(const Arguments *arguments, const Stockade__ClientRequest *request,
                        Error *err) MUST_CHECK;
