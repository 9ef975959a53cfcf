// A named jail, for people and for programs.
#pragma once

#include "cli/json.h"
#include "jail/store/record.h"
#include "jail/wire/protocol.h"
#include "jail/wire/result.h"

typedef struct {
    const Store *store;
    Record record;
    Stockade__JailStatus *status; // NULL: stopped
} JailView;

int jail_view_load(const Store *store, JailView *view, Error *err) MUST_CHECK;

json_t *jail_view_json(const JailView *view);
void jail_view_describe(Buffer *out, const JailView *view);
// The running managed processes, in one line.
void jail_view_add_commands(Buffer *out, const JailView *view);

// {"memory": "cgroup", "pids": "rlimit", "cpus": null}. `mechanisms` may be NULL.
json_t *mechanisms_json(const Stockade__Mechanisms *mechanisms);
