// Going through all the named jails, for `list` and `prune`.
#pragma once

#include "cli/jail_view.h"
#include "cli/options.h"

typedef struct {
    bool asks_supervisors; // else each view's `status` is NULL
    bool measures;         // as jail_view_measure() does
    // `problem` is NULL unless the record is unreadable, which leaves `view->record.config` NULL,
    // or the supervisor did not answer. The view lasts only for the call.
    void (*take)(void *owner, const JailView *view, const Error *problem);
    void *owner;
} JailSurvey;

// Calls `take` for each jail that passes the --label filter, in the order of their names.
int jail_survey(const Arguments *arguments, const JailSurvey *survey, Error *err) MUST_CHECK;
