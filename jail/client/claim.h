// Bringing a jail's record in line with the config that a caller wants, and taking that back.
#pragma once

#include "jail/store/record.h"

// How to get a running jail. Without a config, it is the jail as it exists.
typedef struct {
    const char *program; // the path of stockade, which a new supervisor is run from
    char **environment;  // a new supervisor's; it ends with NULL
    Config *config;      // validated; if set, a jail that does not exist is made from it
    bool exact;          // an existing jail must have this config
    bool replace;        // or else it is stopped and given it
} OpenOptions;

// What was, or would be, changed.
typedef struct {
    bool created;
    Record replaced; // has a config if another takes its place
} Claim;

// Changes nothing. Returns 1 if the record has to be written, and fills it in.
int claim_plan(const Store *store, const OpenOptions *options, Record *record, Claim *claim,
               Error *err) MUST_CHECK;
// Under the store's lock: writes the record if it has to be.
int claim_write(const Store *store, const OpenOptions *options, Claim *claim, Error *err)
    MUST_CHECK;
bool claim_has_written(const Claim *claim);
// Under the store's lock: takes back a config that never came up, and says so in `err`.
void claim_undo(const Store *store, const Claim *claim, Error *err);
