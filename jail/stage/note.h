// Keeping a layer's bases up to date.
#pragma once

#include "jail/stage/changes.h"

// Gives a Base to what has come into the layer since the last note. The more often it is called,
// the fewer of the host's changes have to count as conflicts.
//
// A `quick` note does a small and bounded amount of work and never waits. If the layer needs more,
// it fails with the code EAGAIN and stores nothing.
int layer_note(Layer *layer, bool quick, Error *err) MUST_CHECK;

// Makes the bases those of `changes`, which is a whole scan.
void layer_keep_bases(Layer *layer, const Changes *changes);
