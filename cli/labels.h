// A jail's labels: the option that sets one, and the filter of `list` and `prune`.
#pragma once

#include "cli/json.h"
#include "cli/options.h"

#include "jail/config/config.h"

// Writes the config text of the JAIL option --label.
int sugar_label(Arena *arena, const char *value, Buffer *text, Error *err) MUST_CHECK;
json_t *labels_json(const Config *config);
// Appends such as "team=a,tier=free".
void labels_describe(Buffer *out, const Config *config);

// --label as a filter.
extern const OptionGroup label_filter_options;
int label_filter_check(const Arguments *arguments, Error *err) MUST_CHECK;
// Whether the config has every label that was asked for. `config` is NULL if it is unreadable.
bool label_filter_matches(const Arguments *arguments, const Config *config);
