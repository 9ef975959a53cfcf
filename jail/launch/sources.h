// The work on mount sources that has to happen outside of the jail's namespaces.
#pragma once

#include "jail/kernel/mount.h"
#include "jail/launch/layer_folders.h"
#include "jail/launch/loan.h"

// The host resources that the mount sources need for as long as the jail lives. All zeros means
// none.
typedef struct {
    TemporaryLayers layers;
    Loan *loans;
    size_t loan_count;
} SourceHoldings;

// Makes the folders and layers that the plan needs. For root, also opens the user's sources and
// id-maps them. Fills `sources`, one for each of the plan's mounts, on failure too.
int sources_prepare(const Plan *plan, MountSource *sources, SourceHoldings *holdings, Arena *arena,
                    Strings *warnings, Error *err) MUST_CHECK;
void sources_close(const Plan *plan, MountSource *sources);
// As loan_outlast(), for every loan.
int sources_outlast(const SourceHoldings *holdings, int init, Error *err) MUST_CHECK;
// Call it once the jail is gone.
void sources_release(SourceHoldings *holdings);
