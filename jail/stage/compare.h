// Deciding whether a path of the layer is a change, and whether it is a conflict.
#pragma once

#include "jail/stage/changes.h"

// The Base for a path that has none yet.
Stockade__Base *base_for(const Layer *layer, const Change *change);
// Records `host` as the host's side.
void base_set_host(Stockade__Base *base, const Node *host);
// Records a hard-linked host file before apply replaces or removes it, so that the new ctime of its
// other links is not taken for an edit. Save the bases before the next scan.
void base_note_unlinking(const Layer *layer, const Node *host);
// A scan calls the first after setting a folder's `hides`, and the second after setting a path's
// `unreadable`. They update the Base, which decides how entries of that folder are judged later.
void base_note_hiding(const Layer *layer, Change *folder);
void base_note_reading(const Layer *layer, Change *change);

// Whether the host's file or symlink is still what the Base says.
bool node_is_as_based(const Node *host, const Stockade__Base *base);
// Whether the host has changed the path since the jail last could have seen it.
bool change_host_changed(const Change *change);

// Whether the layer holds an unmodified copy of a folder that the host has since removed. Such a
// folder is a change only if something in it is.
bool change_is_outlived_folder(const Change *change);

// Whether both sides are alike right now: 1, 0, or -1 with errno.
int change_is_equal(const Layer *layer, const Change *change) MUST_CHECK;

// Sets `differs`, `conflict` and `never_had`. Returns -1 with errno.
int change_compare(const Layer *layer, Change *change) MUST_CHECK;
