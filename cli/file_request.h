// The file tools' options, and the request that they describe.
#pragma once

#include "cli/options.h"

#include "jail/wire/channel.h"

extern const OptionGroup read_options, write_options, edit_options, stat_options, rm_options,
    ls_options, type_options, grep_options, search_options, file_result_options;

// Fills in all of `request` but the tool. An edit's texts are kept in `texts`.
int file_request_load(const Arguments *arguments, Stockade__FileRequest *request, Buffer *texts,
                      Error *err) MUST_CHECK;
