// Carrying the selected changes to the host, or the host's files back over them. The layer itself
// is never edited while it may be mounted: what was carried over is marked as settled, and taken
// out when the jail next wakes.
//
// Each path changes atomically and the layer keeps its copy, so a run that is killed loses
// nothing, and the next one finds only what is left to do.
#pragma once

#include "jail/stage/changes.h"

// Both set each selected change's outcome. They fail only if the bases cannot be stored.

// Leaves out what is denied and, without `force`, what is in conflict.
int changes_apply(Layer *layer, const Changes *changes, bool force, Error *err) MUST_CHECK;
// `view` is the mounted overlay, as the jail sees it.
int changes_discard(Layer *layer, const Changes *changes, int view, Error *err) MUST_CHECK;
