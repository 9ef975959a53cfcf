// Keeping a layer's bases up to date.
#pragma once

#include "jail/stage/changes.h"

// Gives a Base to what has come into the layer since the last note. The more often it is called,
// the fewer of the host's changes have to count as conflicts.
int layer_note(Layer *layer, Error *err) MUST_CHECK;

// Call it before the layer is mounted. It takes out what was carried over, so that the jail sees
// the host's files there again, and adds the whiteouts that overlayfs left out.
int layer_boot(Layer *layer, Error *err) MUST_CHECK;

// Makes the bases those of `changes`, which is a whole scan.
void layer_keep_bases(Layer *layer, const Changes *changes);
