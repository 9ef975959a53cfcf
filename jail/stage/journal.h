// What apply or discard is about to do to each path, in the layer's file "journal".
//
// The bases are saved only before and after either. If it is killed in between, the journal tells
// which of the host's changes were apply's own, and which of the layer's were discard's. An entry
// that is lost or damaged only makes its path a conflict, so writing it is best effort.
#pragma once

#include "jail/stage/changes.h"

// Starts an empty journal. Returns its descriptor, or -1.
int journal_begin(const Layer *layer);
// For apply. `made` is the draft that is about to take the path's place, or nothing for a removal.
void journal_add(int journal, const Change *change, const Node *made);
// For discard. `copy` is the draft of the host's version, which is about to replace the jail's.
void journal_add_copy(int journal, const Change *change, const Node *copy);
// Call it once the bases hold all that the journal does.
void journal_end(const Layer *layer);

bool journal_exists(const Layer *layer);
// Takes what a killed apply or discard did into the bases, and ends its journal.
int journal_replay(Layer *layer, Error *err) MUST_CHECK;
