// A write-ahead log, in the layer's file "journal", of each step of an apply or discard.
//
// The bases are saved only before and after those operations. If one is killed in between, the
// journal tells its writes from changes made by the host or the jail. An entry that is lost or
// damaged only makes its path a conflict, so writing it is best effort.
#pragma once

#include "jail/stage/changes.h"

// Starts an empty journal. Returns its descriptor, or -1.
int journal_begin(const Layer *layer);
// For apply. `made` is the draft that is about to replace the path, or an empty Node for a removal.
void journal_add(int journal, const Change *change, const Node *made);
// For discard. `copy` is the draft of the host's version, which is about to replace the jail's.
void journal_add_copy(int journal, const Change *change, const Node *copy);
// Deletes the journal. Call it once the saved bases reflect every entry.
void journal_end(const Layer *layer);

bool journal_exists(const Layer *layer);
// Updates the bases from the journal of a killed apply or discard, and deletes the journal.
int journal_replay(Layer *layer, Error *err) MUST_CHECK;
