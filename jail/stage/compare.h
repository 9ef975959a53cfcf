// Deciding whether a path of the layer is a change, and whether it is a conflict.
#pragma once

#include "jail/stage/changes.h"

// The Base for a path that has none yet.
Stockade__Base *base_for(const Layer *layer, const Change *change);
// Records `host` as the host's side.
void base_set_host(Stockade__Base *base, const Node *host);
// Call it before apply replaces or removes the host's file, and save the bases before the next
// scan.
void base_note_unlinking(const Layer *layer, const Node *host);
// For a scan, once it knows whether a folder `hides`, and once it knows whether a path is
// `unreadable`. Both decide how the entries of that folder are judged later.
void base_note_hiding(const Layer *layer, Change *folder);
void base_note_reading(const Layer *layer, Change *change);

// Whether the host's file or symlink is still what the Base says.
bool node_is_as_based(const Node *host, const Stockade__Base *base);
// Whether the host has changed the path since the jail last could have seen it.
bool change_host_changed(const Change *change);

// Whether the layer has a folder only as the host once had it, and the host has it no longer.
// Unless something in it is a change, neither is the folder.
bool change_is_outlived_folder(const Change *change);

// Whether both sides are alike right now: 1, 0, or -1 with errno.
int change_is_equal(const Layer *layer, const Change *change) MUST_CHECK;

// Sets `differs`, `conflict` and `never_had`. Returns -1 with errno.
int change_compare(const Layer *layer, Change *change) MUST_CHECK;
