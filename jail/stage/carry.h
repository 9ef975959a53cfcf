// Carrying the selected changes to the host, or the host's files back over them. The layer itself
// is never edited while it may be mounted: what was carried over is marked as settled, and taken
// out when the jail next wakes.
//
// Each path changes atomically and the layer keeps its copy, so a run that is killed loses
// nothing, and the next one finds only what is left to do.
#pragma once

#include "jail/stage/transfer.h"

typedef struct {
    Layer *layer;
    const Changes *changes; // a whole scan
    Transfer transfer;
    bool force;      // towards the host: the jail's version wins a conflict
    bool had_drafts; // set by carry_begin(): an earlier discard may have left some in the layer
} Carry;

// The steps, in their order. The first and last fail only if the bases cannot be stored.

// Leaves selected just what is to be written, and gives an outcome to what may not be.
int carry_begin(Carry *carry, Error *err) MUST_CHECK;
// Carries those of `some` that are selected and have no outcome yet, and sets their outcomes. It
// may be called for one part of the changes after another.
void carry_paths(const Carry *carry, const Changes *some);
// Records what is now settled.
int carry_end(Carry *carry, Error *err) MUST_CHECK;
