// Copies the selected changes to the host (apply), or the host's files back over them (discard).
// The layer itself is never edited while it may be mounted: a copied path is marked `settled`, and
// is removed from the layer when the jail next starts.
//
// Each path changes atomically and the layer keeps its copy, so a run that is killed loses nothing,
// and the next one does only the remaining work.
#pragma once

#include "jail/stage/transfer.h"

typedef struct {
    Layer *layer;
    const Changes *changes; // a whole scan
    Transfer transfer;
    bool force;      // towards the host: the jail's version wins a conflict
    bool had_drafts; // an earlier discard may have left drafts; set by carry_begin()
} Carry;

// The steps, in their order. The first and last fail only if the bases cannot be stored.

// Narrows the selection to the paths to be written, and sets the outcome of those that must be
// skipped.
int carry_begin(Carry *carry, Error *err) MUST_CHECK;
// Carries those of `some` that are selected and have no outcome yet, and sets their outcomes. It
// may be called for one part of the changes after another.
void carry_paths(const Carry *carry, const Changes *some);
// Records the new Bases of the paths that are now the same on both sides.
int carry_end(Carry *carry, Error *err) MUST_CHECK;
