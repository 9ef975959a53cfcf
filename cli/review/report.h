// What diff, apply and discard share.
#pragma once

#include "cli/json.h"
#include "cli/options.h"

#include "cli/review/review.h"

typedef int ReviewAction(const Store *store, const Selection *selection, Review *review,
                         Error *err);

// Runs `action` on the jail and the paths that the operands name.
int review_run(const Arguments *arguments, ReviewAction *action, Store *store, Review *review,
               Error *err) MUST_CHECK;

// "added", "modified" or "deleted".
const char *change_name(const Change *change);
// The keys that all three verbs print, to be added to.
json_t *review_json(const Store *store, const Review *review);

// Runs apply or discard and reports the outcomes. `done` is the word for those that succeeded.
int review_carry(const Arguments *arguments, ReviewAction *action, const char *done, Error *err)
    MUST_CHECK;
